"""LiDAR 3D object detection with PointPillars and its family."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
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
_HOMES = {
    "Detector": "inference",
    "Grid": "grid",
    "InputError": "errors",
    "read_points": "io.points",
}

# In a checkout, conf/, datamodules/ and callbacks/ are beside this folder. A wheel has them inside.
if not Path(__file__).with_name("conf").is_dir():
    __path__.append(str(Path(__file__).parents[1]))


def __getattr__(name: str) -> Any:
    """On first use, so that `pillars --help` does not wait for torch."""
    if name not in __all__:
        raise AttributeError(f"module 'pillars' has no attribute '{name}'")
    return getattr(import_module(f"pillars.{_HOMES.get(name, 'structures')}"), name)
