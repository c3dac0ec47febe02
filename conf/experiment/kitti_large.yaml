# @package _global_
# kitti_quick's recipe on this dataset's full network and schedule.
# It has never been trained in full, and has no published score.
defaults:
  - _own
  - override /dataset: kitti
