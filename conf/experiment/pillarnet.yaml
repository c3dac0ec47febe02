# @package _global_
# Source: PillarNet-18 of Shi et al. 2022. Published on val, as third parties quote it:
# mAP 59.72, NDS 67.39.
defaults:
  - override /encoder: pillarnet
  - override /dataset: nuscenes
  - override /head: center

batch_size: 16
trainer: { gradient_clip_val: 35 }
dataset:
  grid: { range: [-54, -54, -5, 54, 54, 3], pillar_size: 0.075 }
augmentation: { rotate: { limit: 0.7854 }, scale: { low: 0.9, high: 1.1 } }
encoder: { refine: 1 }
head:
  channels: 64
  rectify: 0.5
  weights: { diou: 0.25 }
  nms: { candidates: 1000 }
