_target_: pillars.heads.RotatedIouLoss
iou_weight: 1.0
residual_weight: 1.0 # of smooth L1, which also trains velocity and heading
beta: ${oc.select:head.smooth_l1_beta,0.1111111111111111}
