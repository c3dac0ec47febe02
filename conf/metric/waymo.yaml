_target_: pillars.metrics.WaymoMetric
