# @package _global_
defaults:
  - _small
  - override /dataset: waymo

dataset:
  grid: { range: [-25.6, -25.6, -2, 25.6, 25.6, 4], pillar_size: 0.32 }
  interval: 1
