_target_: pillars.heads.GaussianFocalLoss
