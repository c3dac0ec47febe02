# @package _global_
backbone: { strides: [1, 2, 2], output_stride: 1 }
