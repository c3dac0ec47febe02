early_stopping:
  _target_: pytorch_lightning.callbacks.EarlyStopping
  monitor: null # the score that picks best.ckpt, as in val/mAP
  mode: max
  patience: 3 # validations
  min_delta: 0.0
