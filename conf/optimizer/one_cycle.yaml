_target_: pillars.training.schedules.OneCycle
lr: ${dataset.recipe.lr}
weight_decay: 0.01
rise: 0.4
