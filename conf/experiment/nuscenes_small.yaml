# @package _global_
defaults:
  - _small
  - override /dataset: nuscenes

dataset:
  grid: { range: [-25.6, -25.6, -5, 25.6, 25.6, 3], pillar_size: 0.32 }
  scaling: { intensity: 0.004 }
  balance_classes: false
backbone: { channels: [32, 64, 96], output_channels: 48, output_stride: 2 }
head:
  channels: 32
  weights: { box: 1.0, velocity: 0.5 }
