"""LiDAR 3D object detection with PointPillars and its family."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pillars.config.settings import load_settings
    from pillars.errors import InputError, RunStopped
    from pillars.grid import Grid
    from pillars.inference import Detector
    from pillars.io.points import read_points
    from pillars.runs.evaluate import evaluate
    from pillars.runs.run import read_scores
    from pillars.runs.train import train
    from pillars.sensor import SensorFit
    from pillars.structures import Batch, Detections, Frame, Objects
    from pillars.tracking import Tracker, track_offline

__all__ = [
    "Batch",
    "Detections",
    "Detector",
    "Frame",
    "Grid",
    "InputError",
    "Objects",
    "RunStopped",
    "SensorFit",
    "Tracker",
    "evaluate",
    "load_settings",
    "read_points",
    "read_scores",
    "track_offline",
    "train",
]
_HOMES = {
    "Detector": "inference",
    "Grid": "grid",
    "InputError": "errors",
    "RunStopped": "errors",
    "SensorFit": "sensor",
    "Tracker": "tracking",
    "evaluate": "runs.evaluate",
    "load_settings": "config.settings",
    "read_points": "io.points",
    "read_scores": "runs.run",
    "track_offline": "tracking",
    "train": "runs.train",
}

# In a checkout, conf/, datamodules/ and callbacks/ are beside this folder. A wheel has them inside.
if not Path(__file__).with_name("conf").is_dir():
    __path__.append(str(Path(__file__).parents[1]))


def __getattr__(name: str) -> Any:
    """Imports each name on first use, so that `pillars --help` does not wait for torch."""
    if name not in __all__:
        raise AttributeError(f"module 'pillars' has no attribute '{name}'")
    return getattr(import_module(f"pillars.{_HOMES.get(name, 'structures')}"), name)


def __dir__() -> list[str]:
    return __all__
