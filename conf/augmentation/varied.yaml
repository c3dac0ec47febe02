# Makes a few labelled objects and streets stand for many.
defaults: [_paste, basic, _self_]

paste:
  top_up: false
  local_ground: true
  favour_rare: true
  intensity_spread: 0.3
  vary: { flip: [y], turn: 0.6, resize: 0.1 }
slope: { _target_: pillars.datamodules.augmentation.Slope, slope: 0.01, lift: 0.1 }
