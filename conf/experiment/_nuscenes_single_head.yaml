# @package _global_
# One 1x1 anchor head for all classes. Settings that the papers leave open are those of
# mmdetection3d's nuScenes PointPillars: the caps, the losses and the 24-epoch schedule.
batch_size: 32
trainer: { max_epochs: 24, gradient_clip_val: 35, sync_batchnorm: true }
encoder:
  decorations: [xyz, fields, cluster, pillar_xy]
  channels: [64]
  max_points: 64
  max_pillars: 40000
  max_pillars_training: 30000
  padded_slots: true
  balanced: false
backbone: { output_stride: 2 }
head:
  grouped: false
  channels: null
  heading: direction
  direction_offset: -0.7854
  normalise: batch
  smooth_l1_beta: 0.1111111111111111
  weights: { box: 1.0, negatives: 1.0 }
  nms: { score_threshold: 0.05, max_boxes: 500 }
