# The settings of the training to come, and what to look at.
defaults:
  - train
  - _self_

split: null # by default, dataset.train_split and dataset.val_split
frames: null # read at most this many of each split, evenly spaced
pictures: 3 # training frames to draw before and after augmentation
rerun: false # also put the drawn frames in recording.rrd, for the Rerun viewer

caps: # the study of what point and pillar caps would discard
  scans: 20 # clouds on which to study what point and pillar caps would discard
  max_points: 100 # per pillar, in that study
  grids: [[0.12, 16000], [0.16, 12000], [0.2, 12000], [0.24, 8000], [0.28, 8000]] # its sizes and caps
  rule: stop # as in the paper's code; or first
