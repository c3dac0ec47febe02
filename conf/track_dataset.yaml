# `pillars track dataset=nuscenes`: a benchmark's tracks, from its detection results.
defaults:
  - train
  - scorer: builtin # official scores the tracks; the other only writes them
  - _self_

results: ??? # the detections, as `pillars evaluate` saves them
split: ${dataset.val_split} # their frames
offline: false # use each whole scene, which the benchmark's rules do not allow
score_threshold: 0 # the lowest score of a track; the benchmark tries every threshold itself
