_target_: pillars_example.scoring.CentreRecall
