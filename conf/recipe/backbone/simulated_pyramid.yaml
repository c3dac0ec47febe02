# @package _global_
backbone: { channels: [32, 48, 64], layers: [2, 3, 3], strides: [1, 2, 2], output_channels: 32, output_stride: 1 }
