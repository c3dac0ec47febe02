# @package _global_
# This project's own recipe. Its parts were chosen on drives held out of 108 KITTI frames.
defaults:
  - override /augmentation: varied
  - override /optimizer: muon

head: { grouped: true, smooth_l1_beta: 0.02, iou_weight: 1.0, scores_overlap: true, nms: { vote: true } }
