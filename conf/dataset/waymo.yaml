# Source: OpenPCDet's Waymo pillar models; recipe/head names each one and its published score.
# Difference: balanced encoder inputs.
defaults:
  - override /metric@_global_.metric: waymo
  - override /augmentation@_global_.augmentation: waymo

_target_: pillars.datamodules.waymo.WaymoReader
root: data/waymo
interval: 5 # train on every n-th frame
val_interval: 1
lidars: [top, front, side_left, side_right, rear]
returns: 2
keep_no_label_zones: true
skip_missing: false
submission: # with an account, `evaluate` writes the leaderboard's archive
  account_name: null
  unique_method_name: Pillars
  authors: []
  affiliation: null
  description: null
  method_link: null

grid: { range: [-74.88, -74.88, -2, 74.88, 74.88, 4], pillar_size: 0.32 }
fields: [x, y, z, intensity, elongation] # with sweeps above 1, lag is added
columns: [x, y, z, intensity, elongation]
scaling: { intensity: tanh }
facts:
  Vehicle: { size: [4.7, 2.1, 1.7], z: 0.85, match: [0.55, 0.4], paste: 15, group: all }
  Pedestrian: { size: [0.91, 0.86, 1.73], z: 0.865, match: [0.5, 0.35], paste: 10, group: all }
  Cyclist: { size: [1.78, 0.84, 1.78], z: 0.89, match: [0.5, 0.35], paste: 10, group: all }
recipe: { batch_size: 16, device_batch_size: 2, epochs: 30, lr: 0.003, clip: 10 }
