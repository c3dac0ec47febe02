paste:
  _target_: pillars.datamodules.augmentation.PasteObjects
  min_points: 5
  top_up: true
  clear_scene: true
  on_ground: true
  stop_last_epochs: 0
  local_ground: false
  favour_rare: false
  intensity_spread: 0.0
  vary: null # or as {flip: [y], turn: 0.3, resize: 0.04}
