# An encoder can choose its default backbone.
defaults:
  - override /backbone@_global_.backbone: dilated

_target_: pillars_example.stages.HeightSlices
slices: 16
