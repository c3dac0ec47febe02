# @package _global_
# Source: CenterPoint-Pillar of Yin et al. 2021 (nusc_centerpoint_pp_02voxel_two_pfn_10sweep).
# Published on val: mAP 50.3, NDS 60.2.
defaults:
  - override /dataset: nuscenes
  - override /head: center

batch_size: 16
trainer: { gradient_clip_val: 35, sync_batchnorm: true }
encoder:
  decorations: [xyz, fields, cluster, pillar_xy]
  max_points: 20
  max_pillars: 60000
  max_pillars_training: 30000
  padded_slots: true
  balanced: false
head:
  nms: { candidates: 1000 }
