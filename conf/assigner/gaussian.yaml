_target_: pillars.heads.GaussianAssigner
min_overlap: ${oc.select:head.min_overlap,0.1}
min_radius: ${oc.select:head.min_radius,2} # cells
