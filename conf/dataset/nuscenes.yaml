# Source: OpenPCDet's nuScenes pillar models; recipe/head names each one and its published score.
# Difference: balanced encoder inputs.
defaults:
  - override /metric@_global_.metric: nuscenes
  - override /augmentation@_global_.augmentation: nuscenes

_target_: pillars.datamodules.nuscenes.NuScenesReader
root: data/nuscenes
version: null # v1.0-trainval, v1.0-mini or v1.0-test; by default it is detected
skip_missing: false
painting: # where the scores of painted fields come from
  _target_: pillars.datamodules.painting.ScoreSource
  maps: null # by default, the folder `scores` in the root
  segmenter: null # or the import path of a function from an image to scores
  classes: null # of their channels; by default, the model's

grid: { range: [-51.2, -51.2, -5, 51.2, 51.2, 3], pillar_size: 0.2 }
fields: [x, y, z, intensity, lag]
columns: [x, y, z, intensity, ring]
sweeps: 10
ego_radius: 1.0
velocity: true
balance_classes: true
facts:
  car: { size: [4.63, 1.97, 1.74], z: -0.95, match: [0.6, 0.45], paste: 2, radius: 2.0 }
  truck: { size: [6.93, 2.51, 2.84], z: -0.6, match: [0.55, 0.4], paste: 3, radius: 3.4641, group: trucks }
  construction_vehicle: { size: [6.37, 2.85, 3.19], z: -0.225, match: [0.5, 0.35], paste: 7, radius: 3.4641, group: trucks }
  bus: { size: [10.5, 2.94, 3.47], z: -0.085, match: [0.55, 0.4], paste: 4, radius: 3.1623, group: long }
  trailer: { size: [12.29, 2.9, 3.87], z: 0.115, match: [0.5, 0.35], paste: 6, radius: 3.1623, group: long }
  barrier: { size: [0.5, 2.53, 0.98], z: -1.33, match: [0.55, 0.4], paste: 2, radius: 1.0 }
  motorcycle: { size: [2.11, 0.77, 1.47], z: -1.085, match: [0.5, 0.3], paste: 6, radius: 0.92195, group: cycles }
  bicycle: { size: [1.7, 0.6, 1.28], z: -1.18, match: [0.5, 0.35], paste: 6, radius: 0.92195, group: cycles }
  pedestrian: { size: [0.73, 0.67, 1.77], z: -0.935, match: [0.6, 0.4], paste: 2, radius: 0.41833, group: small }
  traffic_cone: { size: [0.41, 0.41, 1.07], z: -1.285, match: [0.6, 0.4], paste: 2, radius: 0.41833, group: small }
recipe: { batch_size: 32, device_batch_size: 4, epochs: 20, lr: 0.001, clip: 10 }
