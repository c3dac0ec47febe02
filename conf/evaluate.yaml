defaults:
  - train
  - _sensor
  - scorer: builtin # Pillars' own metrics, or the official kit
  - _self_

checkpoint: null # the model to score: a file, or a published one such as kitti
results: null # saved results, to score without a model or point files
labels: null # a Waymo Objects file, in place of dataset.root
split: ${dataset.val_split} # the frames to score; by default dataset.val_split
precision: null # fp32, bf16, fp16 or int8; by default as trainer.precision
flip: false # average over mirror images
score_threshold: null # the lowest score to report; by default, the checkpoint's
report: true # write report.html
worst_frames: 6 # how many the report draws
rerun: false # also put those frames in recording.rrd, for the Rerun viewer

trainer:
  precision: 32-true
