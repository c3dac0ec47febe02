# @package _global_
# Source: OpenPCDet's cbgs_pp_multihead. Published on val: mAP 44.63, NDS 58.23.
# Differences: no point caps, two encoder layers, and one 3x3 tower per group, not one per output.
head:
  grouped: true
  channels: 64
  heading: vector
  smooth_l1_beta: 0.0
  weights: { box: 0.25, negatives: 2.0 }
  nms: { iou: 0.2, candidates: 1000, max_boxes: 83 }
