# The comment after a key is its line in `pillars train --help`.
defaults:
  - _self_
  # A later file can choose an earlier group: an encoder its backbone, a dataset its metric.
  - assigner: null # which anchors learn each box; by default the head's own
  - class_loss: null # the classification loss; by default the head's own
  - box_loss: null # the box loss; by default the head's own
  - backbone: pyramid # the 2D network; an encoder may pick another
  - encoder: pillars # turns points into a bird's-eye map
  - head: anchor # turns maps into boxes
  - metric: lidar # how boxes are scored; a dataset picks its own
  - augmentation: basic # changes to training frames; a dataset picks its own
  - optimizer: one_cycle # the optimiser and its schedule
  - dataset: simulated # the data, with its recipe; dataset.root=PATH says where it is
  - trainer: default # Lightning's Trainer, any argument of which is a key, as in trainer.devices=4
  - callbacks: [throughput, pictures] # one or a list
  - logger: [tensorboard, csv] # one or a list
  # What a published recipe adds for one dataset and one stage. No pair needs such a file.
  - optional recipe/encoder: ${dataset}_${encoder}
  - optional recipe/backbone: ${dataset}_${backbone}
  - optional recipe/head: ${dataset}_${head}
  - painting: null # adds camera scores to the points
  - experiment: null # a whole recipe
  - grid: null # a KITTI grid of another pillar size
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

output: null # the run's folder; by default, a new folder under ./outputs
resume: null # a run's folder, to go on with
weights: null # a checkpoint or published model to start from
trust: null # import paths of the local classes that a checkpoint may build
config_dir: null # a folder of your own config groups
cache: ${oc.env:PILLARS_CACHE,null} # where caches go; by default PILLARS_CACHE, or the user's
adapt: true # level dataset=folder's clouds, and let metric=lidar see every confident box
seed: 0 # of the weights, the order of frames and augmentation
compile: false # torch.compile, for a GPU

batch_size: ${dataset.recipe.batch_size} # frames per optimiser step, over all devices
device_batch_size: ${dataset.recipe.device_batch_size} # the most on one device at a time
frozen_batchnorm: ${dataset.recipe.frozen_batchnorm} # the last share of the run, in which BatchNorm uses its running statistics
workers: null # loader processes per device; by default none on the CPU, and up to 8 on a GPU

monitor: null # the score that picks best.ckpt; by default the metric's headline
save_every_minutes: 10 # how often last.ckpt is written within an epoch
save_every_steps: null # likewise, in optimiser steps
scheduler: null # for a torch optimiser: a _target_, its arguments, and interval: epoch or step

# What every dataset has. Its file overrides these, and its other keys go to its reader.
dataset:
  train_split: train # a split's name, or a list of frames or scenes
  val_split: val # likewise
  grid: { range: "???", pillar_size: "???" }
  classes: null # those to detect; by default, all in dataset.facts
  facts: {} # each class's size, z, match, paste, group and radius
  fields: [x, y, z, intensity] # the point fields that the network takes
  columns: [x, y, z, intensity] # what a headerless point file holds
  scaling: {} # per field, a factor or tanh
  sweeps: 1 # clouds merged into a frame
  ego_radius: 0.0 # half the side of the square cut out around the sensor
  velocity: false # whether heads predict velocity
  balance_classes: false # draw frames so that each class is seen equally often
  recipe: { batch_size: 4, device_batch_size: 4, epochs: 40, lr: 0.003, clip: 10, frozen_batchnorm: 0 }

datamodule:
  _target_: pillars.datamodules.DetectionData
guard:
  _target_: pillars.callbacks.FiniteLossGuard

hydra:
  output_subdir: null
  job: { chdir: false }
