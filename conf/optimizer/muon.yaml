# Learns sooner than one_cycle in short runs.
_target_: pillars.training.schedules.MuonCycle
lr: ${dataset.recipe.lr}
weight_decay: 0.01
rise: 0.1
