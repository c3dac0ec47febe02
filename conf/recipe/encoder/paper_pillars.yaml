# @package _global_
# The encoder of the PointPillars paper's code, for the experiments built on `_paper`.
encoder:
  decorations: [xyz, fields, cluster, pillar_xy]
  max_points: 100
  max_pillars: 12000
  cap_rule: stop
  padded_slots: true
  balanced: false
