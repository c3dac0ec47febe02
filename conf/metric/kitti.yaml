_target_: pillars.metrics.KittiMetric
