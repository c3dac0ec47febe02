defaults:
  - train
  - scorer: builtin
  - _self_

checkpoint: null
results: null # saved results, to score without a model or point files
labels: null # a Waymo Objects file, in place of dataset.root
split: ${dataset.val_split}
flip: false # average over mirror images
score_threshold: null # by default, the checkpoint's

trainer:
  precision: 32-true
