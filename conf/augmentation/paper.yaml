defaults: [_paste, _jitter, basic, _self_]

paste: { clear_scene: false, on_ground: false }
rotate: { limit: 0.7854 }
translate: { _target_: pillars.datamodules.augmentation.Translate, deviation: 0.2 }
shuffle: { _target_: pillars.datamodules.augmentation.ShufflePoints }
