# @package _global_
# Source: the pedestrian and cyclist network of Lang et al. 2019 (second.pytorch, ped_cycle/xyres_16).
# Published on val, moderate R11: Pedestrian BEV 67.9, 3D 61.8; Cyclist BEV 66.8, 3D 64.9.
defaults:
  - _paper
  - override /dataset: kitti
  - override /augmentation: paper
  - override /optimizer: step_decay

dataset:
  classes: [Cyclist, Pedestrian]
  grid: { range: [0, -19.84, -2.5, 47.36, 19.84, 0.5] }
  facts:
    Cyclist: { paste: 8 }
    Pedestrian: { paste: 0 }
backbone: { strides: [1, 2, 2], output_stride: 1 }
