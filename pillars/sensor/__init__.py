"""Fitting any sensor's clouds to a model: units, ground, intensity, turns and windows."""

from pillars.sensor.estimation import RecordingFit
from pillars.sensor.fit import SensorFit

__all__ = ["RecordingFit", "SensorFit"]
