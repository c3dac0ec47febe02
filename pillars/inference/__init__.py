"""Boxes from clouds, with nothing but a checkpoint."""

from pillars.inference.detector import Detector, Stream

__all__ = ["Detector", "Stream"]
