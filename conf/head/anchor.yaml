_target_: pillars.heads.AnchorHead
yaws: [0, 1.57]
velocity: ${dataset.velocity}
grouped: false # a branch per class group
channels: null # the width of 3x3 layers before the outputs, if any
match_any_class: false
best_needs_overlap: false
heading: direction # or vector
direction_offset: 0.78539
normalise: frame # or batch
focal_alpha: 0.25
focal_gamma: 2.0
smooth_l1_beta: 0.1111111111111111
iou_weight: 0.0 # of the rotated-IoU loss, within the box term
scores_overlap: false # scores tell how well a box fits
towers: null # these four are layouts that imported models need
anchors: null
anchor_range: null
anchors_to_edges: false
weights: { classification: 1.0, box: 2.0, direction: 0.2, velocity: 0.2, negatives: 1.0 }
nms:
  kind: rotated # or aligned, circle
  iou: 0.01
  score_threshold: 0.1
  candidates: 4096
  max_boxes: 500
  across_classes: false
  per_class: false # count candidates and boxes per class
  bounds: null # x, y, z minimum then maximum of a box's centre
  vote: false # average each kept box with the candidates around it
