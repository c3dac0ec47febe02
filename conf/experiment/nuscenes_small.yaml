# @package _global_
defaults:
  - _small
  - override /dataset: nuscenes

dataset:
  grid: { range: [-25.6, -25.6, -5, 25.6, 25.6, 3], pillar_size: 0.32 }
  scaling: { intensity: 0.004, lag: 20 }
  balance_classes: false
trainer: { max_epochs: 12 }
backbone: { channels: [32, 64, 96], output_channels: 48, output_stride: 2 }
head:
  channels: 32
  weights: { box: 0.5, velocity: 1.0 }
