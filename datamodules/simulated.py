"""The built-in dataset: street scenes, ray-cast as they are asked for."""

from functools import lru_cache

import numpy as np

from pillars.errors import require_choice, require_count
from pillars.geometry.poses import lone_sweep
from pillars.io.points import XYZI
from pillars.reader import Reader, Split
from pillars.simulation.sensor import Sensor
from pillars.simulation.street import Street, simulate_street
from pillars.structures import Objects, label_names

_SPLITS = ("train", "val")
_AREA = (2.0, -19.0, 39.0, 19.0)
_SENSOR = Sensor(np.radians(np.linspace(1.5, -14, 32)), np.radians(np.linspace(-88, 88, 560)), 46.0)


class SimulatedReader(Reader):
    """Each split has its own scenes, which are the same in every run."""

    simulated = True

    def __init__(self, split: Split, train_scenes: int = 400, val_scenes: int = 64) -> None:
        super().__init__(split)
        require_choice("The simulated dataset's split", split.name, _SPLITS)
        self._stream = _SPLITS.index(split.name)
        count = (train_scenes, val_scenes)[self._stream]
        require_count(f"dataset.{split.name}_scenes", count, most=1_000_000)
        self.ids = [f"simulated-{split.name}-{number:04}" for number in range(count)]
        self.columns = self._field_columns(XYZI)

    def points(self, index: int) -> np.ndarray:
        form, cloud = self.split.task.points, _street(self._stream, index).points
        merged = lone_sweep(cloud, form.ego_radius, self.columns)
        return merged[:, : len(form.fields)]

    def objects(self, index: int) -> Objects:
        street = _street(self._stream, index)
        return Objects.of(street.boxes, label_names(street.names, self.split.task.class_names))


@lru_cache(maxsize=512)
def _street(stream: int, index: int) -> Street:
    return simulate_street(np.random.default_rng([stream, index]), _AREA, _SENSOR)
