_target_: pillars.metrics.NuScenesMetric
