# @package _global_
# Source: the baseline of Sun et al. 2020. Published on test, Vehicle L1 APH by range: 0.819,
# 0.585, 0.349. Settings that the paper leaves open are those of mmdetection3d's Waymo PointPillars.
defaults:
  - override /dataset: waymo
  - override /augmentation: waymo
  - override /optimizer: step_decay

batch_size: 32
trainer: { max_epochs: 24, gradient_clip_val: 35, sync_batchnorm: true }
dataset:
  classes: [Vehicle, Pedestrian]
  interval: 1
  grid: { range: [-85, -85, -3, 85, 85, 3], pillar_size: 0.33203125 }
augmentation: { paste: null }
encoder: { channels: [64] }
head:
  direction_offset: -0.7854
  normalise: batch
  weights: { box: 1.0 }
  nms: { iou: 0.25, across_classes: false }
