_target_: pillars_example.stages.DropoutHead
rate: 0.05
velocity: ${dataset.velocity}
