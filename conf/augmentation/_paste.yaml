paste:
  _target_: pillars.datamodules.augmentation.PasteObjects
  min_points: 5
  top_up: true
  clear_scene: true
  on_ground: true
  stop_last_epochs: 0
