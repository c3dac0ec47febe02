_target_: pillars_example.stages.DilatedBackbone
channels: 32
dilations: [1, 2, 4]
