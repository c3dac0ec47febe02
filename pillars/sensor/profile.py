"""The facts of the sensor behind a model's training data, which later clouds are fitted to."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from pillars.geometry.ground import ground_height
from pillars.sensor.ground import ground_plane
from pillars.sensor.intensity import quantiles_of
from pillars.sensor.turns import azimuths
from pillars.task import Task

LEVEL_DEGREES = 4.5  # the steepest ground that counts as level

_USUAL_TOPS = (1.0, 255.0)
_SAMPLE = 4096  # points of a cloud
_SAME_GROUND = 0.25  # metres


def evenly[T](items: Sequence[T], most: int) -> list[T]:
    """From all over a sequence, its ends included."""
    places = np.linspace(0, len(items) - 1, min(len(items), most)).round().astype(int)
    return [items[place] for place in places]


def sample_of(points: np.ndarray) -> np.ndarray:
    # An odd step, lest it keep to a few of a sensor's beams.
    return points[:: len(points) // _SAMPLE | 1]


def finite_sample(points: np.ndarray) -> np.ndarray:
    """Some thousands of a cloud's finite rows, as float64."""
    sample = sample_of(points).astype(float)
    return sample if math.isfinite(sample.sum()) else sample[np.isfinite(sample).all(1)]


def scale_top(values: np.ndarray) -> float | None:
    """The top of the scale that the values are on: a usual one, or else what nearly all stay
    below. None if they are all zero."""
    if not (values := np.abs(values[values != 0])).size:
        return None
    high = float(np.quantile(values, 0.99))
    return next((top for top in _USUAL_TOPS if top / 10 <= high <= top), float(f"{high:.2g}"))


def ground_of(clouds: Sequence[np.ndarray]) -> tuple[float | None, bool]:
    """(N, 3+) clouds -> the usual height of their ground, and whether it is clear and level."""
    planes = [plane for cloud in clouds if (plane := ground_plane(finite_sample(cloud)[:, :3]))]
    if planes and 2 * len(planes) >= len(clouds):
        *tilts, height = np.median(planes, 0).tolist()
        if max(map(abs, tilts)) <= LEVEL_DEGREES:
            return round(height, 2), True
    heights = [height for height in map(ground_height, clouds) if not math.isnan(height)]
    return (round(float(np.median(heights)), 2) if heights else None), False


def with_sensor_stats(task: Task, clouds: Iterable[np.ndarray]) -> Task:
    """The task with the facts of some clouds that have its fields."""
    samples, form = list(map(finite_sample, clouds)), task.points
    ground, level = ground_of(samples)
    form = replace(form, ground=ground, level=level, intensity_top=None, intensity_quantiles=None)
    if len(points := np.concatenate(samples)):
        widest = np.quantile(azimuths(task.grid, points), 0.999)
        form = replace(form, field_of_view=round(float(widest), 1))
    if "intensity" in form.fields and (
        top := scale_top(values := points[:, form.fields.index("intensity")])
    ):
        quantiles = [float(f"{value:.5g}") for value in quantiles_of(values)]
        form = replace(form, intensity_top=top, intensity_quantiles=quantiles)
    return replace(task, points=form)


def ground_shift(source: Task, ground: float | None) -> float:
    """How far `ground` is above that of a model's training data; 0 if it is much the same."""
    shift = 0.0 if ground is None else round(ground - source.ground, 2)
    return shift if abs(shift) > _SAME_GROUND else 0.0
