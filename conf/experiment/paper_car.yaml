# @package _global_
# Source: the car network of Lang et al. 2019 (second.pytorch, car/xyres_16).
# Published on val, moderate R11: BEV 87.7, 3D 77.4.
defaults:
  - _paper
  - override /dataset: kitti
  - override /augmentation: paper
  - override /optimizer: step_decay

dataset:
  classes: [Car]
