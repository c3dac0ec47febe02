"""The benchmarks' scores, as torchmetrics."""

from pillars.metrics.base import DetectionMetric
from pillars.metrics.kitti import KittiMetric
from pillars.metrics.lidar import LidarMetric
from pillars.metrics.nuscenes import NuScenesMetric
from pillars.metrics.waymo import WaymoMetric

__all__ = ["DetectionMetric", "KittiMetric", "LidarMetric", "NuScenesMetric", "WaymoMetric"]
