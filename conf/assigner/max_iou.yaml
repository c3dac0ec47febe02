_target_: pillars.heads.MaxIouAssigner
any_class: ${oc.select:head.match_any_class,false} # match boxes of any class in the branch
best_needs_overlap: ${oc.select:head.best_needs_overlap,false} # from the lower threshold on
