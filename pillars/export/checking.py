"""Comparing an exported graph's final boxes with PyTorch's."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import torch

from pillars.errors import InputError
from pillars.geometry import iou_bev, wrap_angle
from pillars.geometry.poses import transform
from pillars.sensor.fit import AS_IT_IS, SensorFit
from pillars.simulation.samples import simulated_clouds
from pillars.structures import Detections
from pillars.task import Task

Runner = Callable[[np.ndarray], Detections]
Named = tuple[str, np.ndarray]

DENSE_POINTS = 400_000

_INT8_GAP, _INT8_SCORE, _INT8_SHARE = 0.3, 0.3, 0.75
_TIE = 2e-6  # scores this close may rank either way


@dataclass(frozen=True)
class Tolerance:
    box: float  # metres, radians and m/s; a size over 10 m gets as much per 10 m
    score: float
    strays: float  # the share of boxes that may differ, where rounding turned a close call of NMS


FP32, FP16 = Tolerance(2e-3, 1e-3, 0.02), Tolerance(0.05, 0.02, 0.1)


def sample_clouds(
    task: Task, own: Iterable[Named], most: int = DENSE_POINTS, fit: SensorFit = AS_IT_IS
) -> Iterator[Named]:
    """The user's, or else simulated ones from the sensor that `fit` is for; then an empty one, and
    one of `most` points that overfills pillars and spills out of range."""
    clouds = list(own) or simulated_streets(task, 2, fit, most)
    yield from clouds
    fullest, random = max((cloud for _, cloud in clouds), key=len), np.random.default_rng(0)
    yield "an empty cloud", fullest[:0]
    dense = np.resize(fullest, (most, fullest.shape[1]))
    dense[:, :3] += random.normal(0, 0.03 / (fit.units or 1), (most, 3))
    dense[::1000, :3] *= 100
    yield "a very dense cloud", dense


def simulated_streets(
    task: Task, count: int, fit: SensorFit, most: int = DENSE_POINTS
) -> list[Named]:
    """As the sensor that `fit` is for would see them, with up to `most` points each."""
    clouds = (c.numpy()[:: -(-len(c) // most)] for c in islice(simulated_clouds(task), count))
    return [(f"simulated street {n}", _unfitted(c, fit, task)) for n, c in enumerate(clouds, 1)]


def _unfitted(points: np.ndarray, fit: SensorFit, task: Task) -> np.ndarray:
    points = points.copy()
    points[:, :3] = transform(points[:, :3], np.linalg.inv(fit.model_from_cloud())) / (
        fit.units or 1
    )
    if "intensity" in task.points.fields:
        points[:, task.points.fields.index("intensity")] /= fit.intensity_factor or 1
    return points


def in_metres(found: Detections, fit: SensorFit) -> Detections:
    """So that one tolerance serves any units."""
    unit = fit.units or 1
    velocity = None if found.velocity is None else found.velocity * unit
    return replace(found, boxes=found.boxes * [*[unit] * 6, 1], velocity=velocity)


def require_same_boxes(
    name: str, ours: Detections, theirs: Detections, threshold: float, within: Tolerance
) -> float | None:
    """`threshold` is the model's lowest score -> the largest difference in a box that matches, if
    any does."""
    gaps = box_gaps(ours, theirs)
    alike = np.abs(ours.scores[:, None] - theirs.scores) <= within.score
    matches = alike & (gaps <= within.box)
    by_ties = _decided_by_ties(ours, theirs, matches, alike)
    for axis, found, excused in zip((1, 0), (ours, theirs), by_ties, strict=True):
        excused = excused | (found.scores <= threshold + within.score)
        if (strays := (~matches.any(axis) & ~excused).sum()) > round(within.strays * len(found)):
            raise InputError(
                f"On {name}, the exported graph finds {len(theirs)} boxes and PyTorch {len(ours)},"
                f" and {strays} differ by more than {within.box}. Nothing was written."
            )
    return float(gaps[matches].max()) if matches.any() else None


def require_close_boxes(pairs: Iterable[tuple[Detections, Detections]], fit: SensorFit) -> str:
    """For int8, which moves every box a little. Each pair is PyTorch's boxes and the graph's
    -> a line on how well they agree."""
    gaps = [
        gap
        for ours, theirs in pairs
        for gap in box_gaps(
            in_metres(ours.take(ours.scores > _INT8_SCORE), fit), in_metres(theirs, fit)
        ).min(1, initial=np.inf)
    ]
    if not gaps:
        raise InputError(
            f"No box in the sample clouds scores over {_INT8_SCORE}, so int8 cannot be checked."
            " Give input= some clouds with objects. Nothing was written."
        )
    share = np.mean(np.less_equal(gaps, _INT8_GAP))
    line = (
        f"In int8, {share:.0%} of the {len(gaps)} boxes that score over {_INT8_SCORE} are within"
        f" {_INT8_GAP} of PyTorch's."
    )
    if share < _INT8_SHARE:
        raise InputError(f"{line} Use precision=fp32. Nothing was written.")
    return line


def _decided_by_ties(
    ours: Detections, theirs: Detections, matches: np.ndarray, alike: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each side's unmatched boxes that it owes to a tie in scores, as there are on empty ground.

    Rounding picks the winner of a tie. NMS then drops the weaker boxes that overlap the winner,
    so the other side alone keeps those, and they in turn suppress others.
    """
    overlap = iou_bev(*(torch.tensor(f.boxes).float() for f in (ours, theirs))).numpy() > 0
    clash = overlap & (ours.labels[:, None] == theirs.labels)
    lead = ours.scores[:, None] - theirs.scores
    only_ours, only_theirs = ~matches.any(1), ~matches.any(0)
    own = only_ours & _is_tied(ours.scores) & alike.any(1)
    other = only_theirs & _is_tied(theirs.scores) & alike.any(0)
    while True:
        count = own.sum() + other.sum()
        own |= only_ours & (clash & (lead < 0))[:, other].any(1)
        other |= only_theirs & (clash & (lead > 0))[own].any(0)
        if own.sum() + other.sum() == count:
            return own, other


def _is_tied(scores: np.ndarray) -> np.ndarray:
    return (np.abs(scores[:, None] - scores) <= _TIE).sum(1) > 1


def box_gaps(ours: Detections, theirs: Detections) -> np.ndarray:
    """(N, M) the largest difference in any value of two boxes; infinite across classes."""
    first, second = ours.with_velocity(), theirs.with_velocity()
    gaps = first[:, None] - second
    gaps[..., 3:6] /= np.maximum(first[:, None, 3:6] / 10, 1)
    gaps[..., 6] = wrap_angle(gaps[..., 6])
    return np.where(ours.labels[:, None] == theirs.labels, np.abs(gaps).max(2), np.inf)
