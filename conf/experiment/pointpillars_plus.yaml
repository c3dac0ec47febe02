# @package _global_
# Source: PointPillars+ of Vora et al. 2020. Published on test: mAP 40.1, NDS 55.0.
# It has 0.2 m pillars, more early layers, weighted sampling and less rotation. The number of
# layers is our choice, and the sampling is balanced by class.
defaults:
  - _nuscenes_single_head
  - override /dataset: nuscenes
  - override /augmentation: basic
  - override /optimizer: step_decay

backbone: { layers: [8, 6, 6] }
augmentation:
  rotate: { limit: 0.5236 }
