"""The built-in dataset: street scenes, ray-cast as they are asked for."""

from functools import lru_cache

import numpy as np

from pillars.errors import require_choice, require_count
from pillars.geometry.camera import Camera
from pillars.geometry.poses import lone_sweep, make_poses
from pillars.io.points import XYZI
from pillars.reader import Reader, Split
from pillars.simulation.camera import class_map, class_numbers, facing, intrinsics
from pillars.simulation.sensor import Sensor
from pillars.simulation.street import CLASS_OF_KIND, SENSOR_POSE, Street, simulate_street
from pillars.structures import Objects, label_names
from pillars.task import PAINT_PREFIX

from .painting import point_scores

_SPLITS = ("train", "val")
_AREA = (2.0, -19.0, 39.0, 19.0)
_SENSOR = Sensor(np.radians(np.linspace(1.5, -14, 32)), np.radians(np.linspace(-88, 88, 560)), 46.0)
_IMAGE_SIZE = (256, 72)
_CAMERAS = [
    Camera(
        intrinsics(_IMAGE_SIZE, 70) @ np.linalg.inv(make_poses(facing(yaw), [0, 0, -0.08]))[:3],
        _IMAGE_SIZE,
    )
    for yaw in np.radians([-58, 0, 58])
]
_PAINTS = ["background", *(name.lower() for name in CLASS_OF_KIND.values())]


class SimulatedReader(Reader):
    """Each split has its own scenes, which are the same in every run.

    Three cameras can paint the points. `taxis` per scene have the shape of the cars.
    """

    simulated = True

    def __init__(
        self, split: Split, train_scenes: int = 400, val_scenes: int = 64, taxis: int = 0
    ) -> None:
        super().__init__(split)
        require_choice("The simulated dataset's split", split.name, _SPLITS)
        self._stream = _SPLITS.index(split.name)
        count = (train_scenes, val_scenes)[self._stream]
        require_count(f"dataset.{split.name}_scenes", count, most=1_000_000)
        self.ids = [f"simulated-{split.name}-{number:04}" for number in range(count)]
        require_count("dataset.taxis", taxis, least=0, most=100)
        self.taxis = taxis
        self.columns = self._field_columns([*XYZI, *(PAINT_PREFIX + name for name in _PAINTS)])

    def points(self, index: int) -> np.ndarray:
        form, scene = self.split.task.points, (self._stream, index, self.taxis)
        cloud = _painted(*scene) if max(self.columns) >= len(XYZI) else _street(*scene).points
        merged = lone_sweep(cloud, form.ego_radius, self.columns)
        return merged[:, : len(form.fields)]

    def objects(self, index: int) -> Objects:
        street = _street(self._stream, index, self.taxis)
        return Objects.of(street.boxes, label_names(street.names, self.split.task.class_names))


@lru_cache(maxsize=512)
def _street(stream: int, index: int, taxis: int) -> Street:
    return simulate_street(np.random.default_rng([stream, index]), _AREA, _SENSOR, taxis)


@lru_cache(maxsize=512)
def _painted(stream: int, index: int, taxis: int) -> np.ndarray:
    street, numbers = _street(stream, index, taxis), class_numbers(CLASS_OF_KIND, _PAINTS)
    views = [(c, class_map(c, SENSOR_POSE, street.scene, 0.0, numbers)) for c in _CAMERAS]
    return np.column_stack([street.points, point_scores(street.points, views, _PAINTS)])
