# @package _global_
# Source: CenterPoint-Pillar of Yin et al. 2021 (waymo_centerpoint_pp_two_pfn_stride1_3x).
# Published on val, L2 APH: Vehicle 65.5, Pedestrian 55.1, Cyclist 60.2.
defaults:
  - override /dataset: waymo
  - override /head: center

batch_size: 32
device_batch_size: 4
trainer: { max_epochs: 36, gradient_clip_val: 35, sync_batchnorm: true }
dataset: { interval: 1 }
encoder:
  decorations: [xyz, fields, cluster, pillar_xy]
  max_points: 20
  max_pillars: 60000
  max_pillars_training: 32000
  padded_slots: true
  balanced: false
head:
  nms: { candidates: 4096 }
