defaults:
  - predict
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

checkpoint: null # the model that finds the boxes: a file, or a published one such as kitti
results: null # or saved boxes: a boxes.json
input: null # a folder of scans, a bag, or a folder of those; with results=, it is optional
recording: null # only this one of the recordings; -m gives each a job
offline: false # use the whole recording: join, fill and smooth the tracks
score_threshold: 0.5 # the lowest score of a track; from 0.5 it is probably real
pictures: false # draw each cloud with its tracks
video: true # write a video of each recording

hydra:
  output_subdir: null
  job: { chdir: false }
