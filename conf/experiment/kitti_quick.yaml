# @package _global_
# For a few hundred frames and a few minutes of CPU, from scratch. It has no published score.
defaults:
  - _own
  - override /dataset: kitti
  - override /recipe/encoder: quick_${encoder} # so that any encoder or backbone can take its place
  - override /recipe/backbone: quick_${backbone}

batch_size: 2
frozen_batchnorm: 0.3
trainer:
  max_epochs: 50
  check_val_every_n_epoch: ${.max_epochs}
optimizer: { lr: 0.008 }
dataset:
  grid: { range: [0, -32, -3, 57.6, 32, 1] }
  facts:
    Car: { paste: 45 }
    Pedestrian: { paste: 6 }
    Cyclist: { paste: 6 }
augmentation:
  rotate: { limit: 0.2 }
