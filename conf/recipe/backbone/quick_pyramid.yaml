# @package _global_
# Wide pillars stand in for the first stride.
dataset: { grid: { pillar_size: 0.4 } }
backbone: { channels: [32, 64, 64], layers: [3, 3, 3], strides: [1, 2, 2], output_channels: 32, output_stride: 1 }
