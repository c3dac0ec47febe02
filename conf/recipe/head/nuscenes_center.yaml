# @package _global_
# Source: OpenPCDet's cbgs_dyn_pp_centerpoint. Published on val: mAP 50.03, NDS 60.70.
# Difference: the weight of 0.2 is on velocity, as in CenterPoint, rather than on the heading.
head:
  weights: { box: 0.25 }
  nms: { iou: 0.2, max_boxes: 83, across_classes: true }
