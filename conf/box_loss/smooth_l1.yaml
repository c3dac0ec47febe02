_target_: pillars.heads.SmoothL1Loss
beta: ${oc.select:head.smooth_l1_beta,0.1111111111111111} # 0 for plain L1
