_target_: pillars.heads.PillarHead
velocity: ${dataset.velocity}
channels: null # by default a sixth of the backbone's: 64 for the usual 384
layers: 4 # in each tower
normalise: true # by each class's positive cells; false sums the losses
weights: { classification: 1.0, box: 1.0, direction: 0.2, velocity: 0.2 }
nms:
  kind: rotated # or aligned, circle
  iou: 0.1
  score_threshold: 0.1
  candidates: 4096
  max_boxes: 500
  across_classes: false
  per_class: false # count candidates and boxes per class
  bounds: null # x, y, z minimum then maximum of a box's centre
  vote: false # average each kept box with the candidates around it
