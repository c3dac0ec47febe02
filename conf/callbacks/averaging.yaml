# An exponential moving average of the weights: it is what gets validated, and what predicts.
averaging:
  _target_: pytorch_lightning.callbacks.EMAWeightAveraging
  decay: 0.999
