"""The two facts of a sensor that most often spoil borrowed weights: the height of the ground,
and the scale of intensity."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from pillars.geometry.ground import ground_height
from pillars.task import PointFormat, Task

_USUAL_TOPS = (1.0, 255.0)
_SAMPLE = 4096  # points of a cloud
_GROUND_TOLERANCE = 0.5  # metres


def evenly[T](items: Sequence[T], most: int) -> list[T]:
    """From all over a sequence, its ends included."""
    places = np.linspace(0, len(items) - 1, min(len(items), most)).round().astype(int)
    return [items[place] for place in places]


def sample_of(points: np.ndarray) -> np.ndarray:
    # An odd step, lest it keep to a few of a sensor's beams.
    return points[:: len(points) // _SAMPLE | 1]


def scale_top(values: np.ndarray) -> float | None:
    """The top of the scale that the values are on: a usual one, or else what nearly all stay
    below. None if they are all zero."""
    if not (values := np.abs(values[values != 0])).size:
        return None
    high = float(np.quantile(values, 0.99))
    return next((top for top in _USUAL_TOPS if top / 10 <= high <= top), float(f"{high:.2g}"))


def with_sensor_stats(form: PointFormat, clouds: Iterable[np.ndarray]) -> PointFormat:
    """`form` with the facts of some clouds that have its fields."""
    samples, grounds = [], []
    for points in clouds:
        samples.append(sample_of(points).copy())
        grounds += [] if math.isnan(ground := ground_height(points)) else [ground]
    top = None
    if "intensity" in form.fields:
        top = scale_top(np.concatenate(samples)[:, form.fields.index("intensity")])
    middle = round(float(np.median(grounds)), 2) if grounds else None
    return replace(form, ground=middle, intensity_top=top)


def trained_ground(task: Task) -> float:
    """Where a checkpoint does not say, its lowest anchors stand on the ground."""
    if task.points.ground is not None:
        return task.points.ground
    return min(kind.z - kind.size[2] / 2 for kind in task.classes)


def ground_shift(source: Task, ground: float | None) -> float:
    """How far `ground` is above that of a model's training data; 0 if it is much the same."""
    shift = 0.0 if ground is None else round(ground - trained_ground(source), 2)
    return shift if abs(shift) > _GROUND_TOLERANCE / 2 else 0.0


def differences(task: Task, points: np.ndarray) -> tuple[float | None, float | None]:
    """A cloud's ground and the top of its intensity, each if it is far from the training data's."""
    found = with_sensor_stats(task.points, [points])
    ground, top, trained = found.ground, found.intensity_top, task.points.intensity_top
    level = ground is None or abs(ground - trained_ground(task)) <= _GROUND_TOLERANCE
    alike = not (top and trained) or 1 / 20 <= top / trained <= 4  # a scene may well be dark
    return None if level else ground, None if alike else top
