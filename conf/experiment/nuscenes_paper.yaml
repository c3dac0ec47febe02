# @package _global_
# Source: the LiDAR baseline of Caesar et al. 2020. Published on val: mAP 28.8, NDS 44.8.
# Difference: attributes follow the predicted speed, rather than being each class's commonest.
defaults:
  - _nuscenes_single_head
  - override /dataset: nuscenes
  - override /augmentation: basic
  - override /optimizer: step_decay

dataset:
  grid: { range: [-50, -50, -5, 50, 50, 3], pillar_size: 0.25 }
  balance_classes: false
augmentation:
  rotate: { limit: 3.1416 }
