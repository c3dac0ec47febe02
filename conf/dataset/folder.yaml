# Your own clouds and labels: see docs/own-data.md. What is null is derived from the training
# split, printed and saved with the run. It has no published score.
defaults:
  - override /metric@_global_.metric: lidar
  - override /augmentation@_global_.augmentation: folder
  - override /optimizer@_global_.optimizer: muon

_target_: pillars.datamodules.folder.FolderReader
derive: pillars.datamodules.folder.derive_settings
root: ???
clouds: null # a folder or a pattern under the root; by default they are found
labels: null # likewise, or one table for all the frames
convention: null # how the boxes differ, as in [degrees,bottom]; null checks that they do not
columns: null # what files with no header hold; for .bin it must be given
dtype: null # of .bin files; by default float32

adapt: ${adapt} # level each recording, and bring all to one height and intensity scale
region: null # the [x, y] corners of the labelled area; [] for everywhere
grid: { range: null, pillar_size: null }
fields: null
recipe: { batch_size: null, device_batch_size: 4, epochs: null, lr: null, clip: 10, val_every: null, frozen_batchnorm: null }
