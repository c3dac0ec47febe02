# Steps run in this order. Setting one to null leaves it out.
flip: { _target_: pillars.datamodules.augmentation.Flip, axes: [y] }
rotate: { _target_: pillars.datamodules.augmentation.Rotate, limit: 0.3927 }
scale: { _target_: pillars.datamodules.augmentation.Scale, low: 0.95, high: 1.05 }
