# @package _global_
backbone: { output_stride: 4 }
