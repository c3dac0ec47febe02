_target_: pillars.heads.CenterHead
velocity: ${dataset.velocity}
grouped: true # a branch per class group
channels: null # by default a sixth of the backbone's: 64 for the usual 384
rectify: 0.0 # above 0, scores are blended with a predicted IoU
min_overlap: 0.1
min_radius: 2
weights: { heatmap: 1.0, box: 2.0, velocity: 0.2, iou: 1.0, diou: 0.0 }
nms:
  kind: rotated # or aligned, circle
  iou: 0.1
  score_threshold: 0.1
  candidates: 500
  max_boxes: 500
  across_classes: false
  per_class: false # count candidates and boxes per class
  bounds: null # x, y, z minimum then maximum of a box's centre
  vote: false # average each kept box with the candidates around it
