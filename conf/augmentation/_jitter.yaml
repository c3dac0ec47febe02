jitter: { _target_: pillars.datamodules.augmentation.JitterBoxes, limit: 0.1571, deviation: 0.25 }
