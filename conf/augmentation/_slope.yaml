slope: { _target_: pillars.datamodules.augmentation.Slope, slope: 0.01, lift: 0.1 }
