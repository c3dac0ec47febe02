# @package _global_
# Source: OpenPCDet's pointpillar_1x, on every 5th frame. Published on val, L2 APH: Vehicle 61.64,
# Pedestrian 40.64, Cyclist 49.80. Difference: no point caps.
head:
  nms: { iou: 0.7, across_classes: true }
