"""Where a cloud lies against a model's range, and so how it has to be searched."""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np

from pillars.geometry.poses import transform, yaw_pose
from pillars.grid import Grid
from pillars.sensor.fit import SensorFit
from pillars.sensor.turns import azimuths, direction_of, turns_all_round
from pillars.task import Task

_SAMPLE = 1024
_CELL = 0.125  # of the range's longer side, for densities
_FRINGE = 0.05  # the share of a scan's points that may lie beyond reach, however dense they are
_MOST_FRINGE = 0.4  # and if they are sparse
_SCAN = 40.0  # metres within which most of a scan's points lie, however small a model's range is
_SPARSE = 0.4  # times the density within reach


def sensor_position(grid: Grid, xy: np.ndarray) -> np.ndarray:
    """(N, 2) points -> (2,) the origin, unless they show that the sensor was elsewhere."""
    xy = xy[:: len(xy) // _SAMPLE + 1]
    low, high = np.reshape(grid.range, (2, 3))[:, :2]
    # A range far from the origin was learned in a site's coordinates.
    enough = 0.5 if (low > 10).any() or (high < -10).any() else 0.97
    if not len(xy) or _in_range(grid, xy).mean() >= enough:
        return np.zeros(2)
    while True:  # a scan is densest near its sensor
        middle = np.sort(xy, 0)[len(xy) // 2]
        if len(xy) < _SAMPLE / 8:
            break
        xy = xy[np.argpartition(np.hypot(*(xy - middle).T), len(xy) // 2)[: len(xy) // 2]]
    is_elsewhere = math.hypot(*middle) > max((high - low).max() / 4, _SCAN / 2)
    return middle.round() if is_elsewhere else np.zeros(2)


def is_map(task: Task, xy: np.ndarray) -> bool:
    """Whether (N, 2) points around the origin go on beyond reach, rather than thin out there."""
    xy = xy[:: len(xy) // _SAMPLE + 1]
    reached = is_reached(task, xy, turns_all_round(task.grid))
    if not len(xy) or 1 - reached.mean() <= _FRINGE:
        return False
    if (~reached & (np.hypot(*xy.T) > _SCAN)).mean() > _MOST_FRINGE or not reached.any():
        return True
    grid = task.grid
    cells = np.floor(xy / (_CELL * max(grid.width, grid.height) * grid.pillar_size)) @ [1, 1j]
    near, far = (len(part) / len(np.unique(part)) for part in (cells[reached], cells[~reached]))
    return far > _SPARSE * near


def turns_for(task: Task, xy: np.ndarray) -> int:
    """1 if (N, 2) points lie where those of the training data did, or else enough to see all."""
    if direction_of(task.grid) is None or not len(xy):
        return 1
    widest = min(task.points.field_of_view or 90, 90) + 5
    outside = azimuths(task.grid, xy[:: len(xy) // _SAMPLE + 1]) > widest
    return turns_all_round(task.grid) if outside.mean() > 0.01 else 1


def is_reached(task: Task, xy: np.ndarray, turns: int) -> np.ndarray:
    """(N, 2) points -> (N,) whether one of that many turns has each in the model's range."""
    reached = np.zeros(len(xy), bool)
    for number in range(turns):
        cos, sin = yaw_pose(2 * math.pi * number / turns)[:2, 0]
        x, y = xy[:, 0] * cos + xy[:, 1] * sin, xy[:, 1] * cos - xy[:, 0] * sin
        reached |= _in_range(task.grid, np.column_stack([x, y]))
    return reached


def reach_of(task: Task, turns: int) -> tuple[float, float]:
    """How far that many turns search: in the direction where it is least, and where it is most."""
    radii = np.linspace(0, math.hypot(*np.abs(task.grid.range).reshape(2, 3).max(0)[:2]), 400)
    angles = np.radians(np.arange(0, 360, 5))
    xy = radii[:, None, None] * np.stack([np.cos(angles), np.sin(angles)], 1)
    reached = is_reached(task, xy.reshape(-1, 2), turns).reshape(xy.shape[:2])
    furthest = (reached * radii[:, None]).max(0)
    return float(furthest.min()), float(furthest.max())


def searched_area(task: Task, fits: Sequence[SensorFit], xyz: np.ndarray) -> Grid:
    """A box around all that these fits search, in the frame and units of the (N, 3+) points."""
    low, high = np.reshape(task.grid.range, (2, 3))
    reach = np.abs([low[:2], high[:2]]).max()
    corners = []
    for fit in fits:
        if fit.windows and len(xyz):
            corners += [xyz[:, :3].min(0) - 1, xyz[:, :3].max(0) + 1]
            continue
        sides = (
            [low, high] if fit.turns == 1 else [[-reach, -reach, low[2]], [reach, reach, high[2]]]
        )
        box = np.array(list(product(*np.transpose(sides))))
        corners += list(transform(box, np.linalg.inv(fit.model_from_cloud())) / (fit.units or 1))
    low, high = np.min(corners, 0), np.max(corners, 0)
    return Grid([*low, *high], max(task.grid.pillar_size, float((high - low).max()) / 4096))


def _in_range(grid: Grid, xy: np.ndarray) -> np.ndarray:
    x0, y0, _, x1, y1, _ = grid.range
    return (xy[:, 0] >= x0) & (xy[:, 0] < x1) & (xy[:, 1] >= y0) & (xy[:, 1] < y1)
