"""Bringing a sensor's intensity to that of a model's training data."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from pillars.device import constant
from pillars.task import PointFormat

QUANTILES = 21

_USUAL_SCALES = (1.0, 100.0, 255.0, 65535.0)
_LEAST_TO_MATCH = 1000  # points
_SCENES_DIFFER = 3.5  # times, in the median intensity that one sensor sees
_SAME_SENSOR = 1.5  # times, within which a rescaled intensity is taken for the training sensor's


class IntensityFit(NamedTuple):
    """As in `SensorFit`."""

    factor: float = 1.0
    levels: tuple[float, ...] = ()


def quantiles_of(values: np.ndarray) -> np.ndarray:
    """(N,) values, at least one -> (QUANTILES,) from the least to the greatest."""
    return np.sort(values)[np.linspace(0, len(values) - 1, QUANTILES).astype(int)]


def scale_of(highest: float) -> float:
    """The top of the scale on which values reach `highest`."""
    return next((top for top in _USUAL_SCALES if top / 3 < highest <= top), highest)


def fit_intensity(form: PointFormat, quantiles: np.ndarray, count: int) -> IntensityFit:
    """For `count` points whose intensity has those quantiles."""
    highest, top, trained = float(quantiles[-1]), form.intensity_top, form.intensity_quantiles
    if top is None or count == 0:
        return IntensityFit()
    if quantiles[0] == highest:
        return IntensityFit(0.0 if count >= _LEAST_TO_MATCH or highest > top else 1.0)
    # On a usual scale nothing exceeds the top. On any other, that is only where most values end.
    limit = 1.05 * top if top in _USUAL_SCALES else 4 * top
    brightest = highest if top in _USUAL_SCALES else quantiles[-2]
    on_scale = brightest <= max(limit, 1.05 * (trained or [0])[-1]) and highest > top / 20
    if trained is None or count < _LEAST_TO_MATCH:
        return IntensityFit(1.0 if on_scale or highest <= 0 else top / scale_of(highest))
    if on_scale and times_apart(quantiles, trained) <= _SCENES_DIFFER:
        return IntensityFit()
    factors = [1.0] if quantiles[-2] <= limit else []  # a few stray values change no scale
    factors += [top / usual for usual in _USUAL_SCALES if highest <= usual]
    best = min(factors, key=lambda factor: times_apart(factor * quantiles, trained), default=1.0)
    if factors and times_apart(best * quantiles, trained) <= _SAME_SENSOR:
        return IntensityFit(best)
    return IntensityFit(levels=tuple(float(f"{level:.5g}") for level in quantiles))


def are_alike(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two clouds' quantiles may come from one sensor on one scale."""
    return bool(times_apart(first, second) <= _SCENES_DIFFER)


def matched(values: Tensor, levels: Sequence[float], trained: Sequence[float]) -> Tensor:
    """(N,) values, mapped by straight lines so that each of `levels` becomes that of `trained`."""
    knots, places = np.unique(levels, return_inverse=True)
    targets = np.bincount(places, trained) / np.bincount(places)
    rows = knots[:-1], np.diff(knots), np.diff(targets)
    steps = constant([tuple(row.tolist()) for row in rows], values)
    shares = ((values - steps[0, :, None]) / steps[1, :, None]).clamp(0, 1)
    # Adding 0 times the values keeps those that are not finite so, and their points ignored.
    return (shares * steps[2, :, None]).sum(0) + float(targets[0]) + 0 * values


def times_apart(first: Sequence[float] | np.ndarray, second: Sequence[float] | np.ndarray) -> float:
    """How many times brighter or darker one is, from the median to the upper quartile."""
    a, b = (float(np.sum(np.abs(each[10:16]))) + 1e-12 for each in (first, second))
    return max(a / b, b / a)
