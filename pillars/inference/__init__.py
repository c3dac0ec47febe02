"""Boxes from clouds, with nothing but a checkpoint."""

from pillars.inference.detector import Detector
from pillars.inference.stream import Stream

__all__ = ["Detector", "Stream"]
