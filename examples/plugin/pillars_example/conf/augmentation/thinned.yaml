defaults: [basic, _self_]

drop: { _target_: pillars_example.data.DropPoints, share: 0.1 }
