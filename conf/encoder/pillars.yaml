defaults:
  - override /backbone@_global_.backbone: pyramid

_target_: pillars.encoders.PillarEncoder
decorations: [xyz, fields, cluster, pillar_xy, pillar_z] # also: distance
channels: [64]
max_points: null # per pillar
max_pillars: null # per frame
max_pillars_training: null # by default, max_pillars
cap_rule: random # or first, stop
padded_slots: false
balanced: true # bring the inputs to one spread; false takes them in metres, as published
