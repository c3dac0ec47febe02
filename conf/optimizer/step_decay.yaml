# mmdetection3d's 24-epoch schedule: a tenth of the rate from epoch 20, and again from 23.
_target_: pillars.training.schedules.StepDecay
lr: 0.001
factor: 0.1
at: [0.8333, 0.9583] # shares of the run
every: null
warmup_steps: 1000
weight_decay: 0.01
decoupled: true
