# @package _global_
# kitti_quick's recipe on dataset=nuscenes's full network and schedule. It has never been trained in full.
defaults:
  - _own
  - override /dataset: nuscenes

augmentation:
  paste: { top_up: true, vary: { flip: [x, y] } }
  flip: { axes: [x, y] }
