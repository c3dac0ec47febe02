# @package _global_
backbone: { channels: [32, 64, 64], layers: [3, 3, 3], output_channels: 32 }
