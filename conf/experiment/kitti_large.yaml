# @package _global_
# kitti_quick's recipe on dataset=kitti's full network and schedule. It has never been trained in full.
defaults:
  - _own
  - override /dataset: kitti
