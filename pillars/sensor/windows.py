"""Covering a map with windows of a model's size."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

from pillars.sensor.turns import margin_of
from pillars.task import Task

_LEAST_POINTS = 20  # in a window that is worth a pass
_MOST_PER_SIDE = 2**15  # windows; points further out are strays


@dataclass(frozen=True, eq=False)
class Window:
    """A square of a map, in metres."""

    centre: np.ndarray  # (2,)
    half: float  # half the side of its own part
    rows: np.ndarray  # the points in that part and in the margin around it, in order


def windows_over(task: Task, xy: np.ndarray) -> Iterator[Window]:
    """(N, 2) positions in metres -> the windows that hold enough of them, one at a time."""
    grid, margin = task.grid, margin_of(task)
    side = min(grid.width, grid.height) * grid.pillar_size - 2 * margin
    sample = xy[:: len(xy) // 4096 + 1]
    if not len(sample := sample[np.isfinite(sample).all(1)]):
        return
    low, high = np.quantile(sample, [0.001, 0.999], axis=0)
    corner = (low + high - side * np.ceil((high - low) / side + 1e-9)) / 2  # so that few are needed
    keys = _keys(xy, corner, side)
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    starts = np.flatnonzero(np.diff(keys, prepend=-1, append=-1))
    spans = {int(keys[start]): slice(start, stop) for start, stop in pairwise(starts)}
    for key in spans:
        around = (key + dx * 2 * _MOST_PER_SIDE + dy for dx, dy in product((-1, 0, 1), repeat=2))
        rows = np.concatenate([order[spans[other]] for other in around if other in spans])
        place = np.array(divmod(key, 2 * _MOST_PER_SIDE)) - _MOST_PER_SIDE
        centre = corner + (place + 0.5) * side
        offsets = np.abs(xy[rows] - centre)
        rows = rows[np.maximum(offsets[:, 0], offsets[:, 1]) < side / 2 + margin]
        if len(rows) >= _LEAST_POINTS:
            yield Window(centre, side / 2, np.sort(rows))


def _keys(xy: np.ndarray, corner: np.ndarray, side: float) -> np.ndarray:
    """(N,) each position's window, or -1."""
    x, y = (np.floor((xy[:, axis] - corner[axis]) / side) + _MOST_PER_SIDE for axis in (0, 1))
    usable = (x >= 0) & (x < 2 * _MOST_PER_SIDE) & (y >= 0) & (y < 2 * _MOST_PER_SIDE)
    return np.where(usable, x * 2 * _MOST_PER_SIDE + y, -1).astype(np.int64)
