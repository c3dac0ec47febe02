_target_: pillars.metrics.LidarMetric
