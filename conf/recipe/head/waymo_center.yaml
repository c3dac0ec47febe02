# @package _global_
# Source: OpenPCDet's CenterPoint with dynamic pillars, on every 5th frame. Published on val,
# L2 APH: Vehicle 61.58, Pedestrian 56.33, Cyclist 62.24.
dataset:
  recipe: { batch_size: 48, device_batch_size: 6 }
head:
  nms: { iou: 0.7, across_classes: true }
