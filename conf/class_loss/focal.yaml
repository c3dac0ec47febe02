_target_: pillars.heads.FocalLoss
alpha: ${oc.select:head.focal_alpha,0.25}
gamma: ${oc.select:head.focal_gamma,2.0}
