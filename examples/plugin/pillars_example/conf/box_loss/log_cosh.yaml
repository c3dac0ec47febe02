_target_: pillars_example.losses.LogCosh
sharpness: 9.0
