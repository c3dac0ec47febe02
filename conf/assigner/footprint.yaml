_target_: pillars.heads.FootprintAssigner
