# Street scenes from the built-in ray caster, with no download.
# It has no published score.
defaults:
  - override /metric@_global_.metric: lidar
  - override /augmentation@_global_.augmentation: basic

_target_: pillars.datamodules.simulated.SimulatedReader
train_scenes: 400
val_scenes: 64
taxis: 0 # per scene; only a camera tells them from cars

grid: { range: [0, -20.48, -3, 40.96, 20.48, 1], pillar_size: 0.32 }
facts:
  Car: { size: [3.9, 1.6, 1.56], z: -0.95, match: [0.6, 0.45] }
  Pedestrian: { size: [0.8, 0.7, 1.75], z: -0.85, match: [0.5, 0.35] }
  Cyclist: { size: [1.76, 0.7, 1.73], z: -0.86, match: [0.5, 0.35] }
recipe: { batch_size: 4, device_batch_size: 4, epochs: 4, lr: 0.01, clip: 10 }
