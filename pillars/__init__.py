"""LiDAR 3D object detection with PointPillars and its family."""

from pillars.errors import InputError
from pillars.grid import Grid
from pillars.inference import Detector
from pillars.io.points import read_points
from pillars.structures import Batch, Detections, Frame, Objects

__all__ = [
    "Batch",
    "Detections",
    "Detector",
    "Frame",
    "Grid",
    "InputError",
    "Objects",
    "read_points",
]
