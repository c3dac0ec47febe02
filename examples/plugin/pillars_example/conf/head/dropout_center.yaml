defaults: [center, _self_]
_target_: pillars_example.stages.DropoutHead
rate: 0.05
