# Source: OpenPCDet's 3-class PointPillars (tools/cfgs/kitti_models/pointpillar.yaml).
# Published on val, 3D moderate R11: Car 77.28, Pedestrian 52.29, Cyclist 62.68.
# Differences: no point caps, balanced encoder inputs, anchors in cell centres and at the paper's
# heights, NMS per class.
defaults:
  - override /metric@_global_.metric: kitti
  - override /augmentation@_global_.augmentation: kitti

_target_: pillars.datamodules.kitti.KittiReader
root: data/kitti
camera_view: true
skip_missing: false
painting: # where the scores of painted fields come from
  _target_: pillars.datamodules.painting.ScoreSource
  maps: null # by default, the folder `scores` in the root
  segmenter: null # or the import path of a function from an image to scores
  classes: null # of their channels; by default, the model's

grid: { range: [0, -39.68, -3, 69.12, 39.68, 1], pillar_size: 0.16 }
facts:
  Car: { size: [3.9, 1.6, 1.56], z: -1.0, match: [0.6, 0.45], paste: 15 }
  Pedestrian: { size: [0.8, 0.6, 1.73], z: -0.6, match: [0.5, 0.35], paste: 15 }
  Cyclist: { size: [1.76, 0.6, 1.73], z: -0.6, match: [0.5, 0.35], paste: 15 }
recipe: { batch_size: 32, device_batch_size: 4, epochs: 80, lr: 0.003, clip: 10 }
