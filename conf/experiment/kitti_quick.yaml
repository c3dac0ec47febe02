# @package _global_
# For a few hundred frames and a few minutes of CPU, from scratch. It has no published score.
# Its settings were chosen on drives held out of the training frames.
defaults:
  - override /dataset: kitti
  - override /optimizer: muon
  - override /recipe/encoder: quick_${encoder} # so that any encoder or backbone can take its place
  - override /recipe/backbone: quick_${backbone}

batch_size: 2
trainer:
  max_epochs: 30
  check_val_every_n_epoch: ${.max_epochs}
optimizer: { lr: 0.008 }
dataset:
  grid: { range: [0, -32, -3, 57.6, 32, 1], pillar_size: 0.16 }
  facts:
    Car: { paste: 45 }
    Pedestrian: { paste: 6 }
    Cyclist: { paste: 6 }
augmentation:
  paste: { local_ground: true, vary: { flip: [y], turn: 0.6, resize: 0.04 } }
  rotate: { limit: 0.2 }
head: { grouped: true, smooth_l1_beta: 0.02, scores_overlap: true }
