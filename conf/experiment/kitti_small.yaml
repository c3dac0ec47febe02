# @package _global_
defaults:
  - _small
  - override /dataset: kitti

dataset:
  grid: { range: [0, -20.48, -3, 40.96, 20.48, 1], pillar_size: 0.32 }
