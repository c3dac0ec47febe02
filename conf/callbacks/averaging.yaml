averaging: { _target_: pillars.callbacks.MovingAverage, decay: 0.999 }
