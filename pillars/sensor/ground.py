"""The ground's plane, by RANSAC through the lowest point of each cell."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pillars.cpu.kernel import kernel

_MOST_TILT = 35.0  # degrees; a steeper plane is a wall

_CELL = 1.5  # metres
_CELLS = 44  # along each side of the patch that is searched
_TOLERANCE = 0.15  # metres between the plane and a point on it
_TRIALS = 96
_LEAST_POINTS = 1000
_LEAST_CELLS = 64  # on the plane; a room's floor has fewer
_LEAST_SHARE = 0.25  # of the occupied cells
_MOST_BELOW = 0.2  # of the occupied cells


class Plane(NamedTuple):
    """The ground as a sensor at the origin sees it."""

    pitch: float  # degrees about y; positive if the sensor looks down
    roll: float  # degrees about x; positive if its left side is up
    height: float  # of the ground, once the cloud is turned level


def level_rotation(pitch: float, roll: float) -> np.ndarray:
    """The (3, 3) rotation from a sensor's frame to a level one, for angles in degrees."""
    (cos_p, cos_r), (sin_p, sin_r) = (f(np.radians([pitch, roll])) for f in (np.cos, np.sin))
    about_y = np.array([[cos_p, 0, sin_p], [0, 1, 0], [-sin_p, 0, cos_p]])
    return about_y @ np.array([[1, 0, 0], [0, cos_r, -sin_r], [0, sin_r, cos_r]])


def ground_plane(xyz: np.ndarray, centre: Sequence[float] = (0, 0)) -> Plane | None:
    """(N, 3) finite points in metres -> the ground around `centre`, if it is clear."""
    if len(xyz) < _LEAST_POINTS:
        return None
    lowest = _lowest_points(np.ascontiguousarray(xyz, float), float(centre[0]), float(centre[1]))
    if len(lowest) < _LEAST_CELLS:
        return None
    (slope_x, slope_y, height), on, below = _consensus(lowest, _TOLERANCE)
    if on < max(_LEAST_CELLS, _LEAST_SHARE * len(lowest)) or below > _MOST_BELOW * len(lowest):
        return None
    length = math.hypot(slope_x, slope_y, 1)
    pitch, roll = math.asin(slope_x / length), -math.atan(slope_y)
    return Plane(math.degrees(pitch), math.degrees(roll), height / length)


@kernel
def _lowest_points(xyz: np.ndarray, middle_x: float, middle_y: float) -> np.ndarray:
    rows = np.full(_CELLS**2, -1)
    for row in range(len(xyz)):
        x = (xyz[row, 0] - middle_x) / _CELL + _CELLS / 2
        y = (xyz[row, 1] - middle_y) / _CELL + _CELLS / 2
        if 0 <= x < _CELLS and 0 <= y < _CELLS:
            slot = int(y) * _CELLS + int(x)
            if rows[slot] < 0 or xyz[row, 2] < xyz[rows[slot], 2]:
                rows[slot] = row
    return xyz[rows[rows >= 0]]


@kernel
def _tally(points: np.ndarray, a: float, b: float, c: float, tolerance: float) -> tuple[int, int]:
    """How many points lie on a plane, and how many well below it."""
    on = below = 0
    for row in range(len(points)):
        above = points[row, 2] - a * points[row, 0] - b * points[row, 1] - c
        on += abs(above) < tolerance
        below += above < -3 * tolerance
    return on, below


@kernel
def _least_squares(points: np.ndarray, chosen: np.ndarray) -> tuple[float, float, float]:
    """The plane through the chosen rows; NaN if they lie along one line."""
    x0 = y0 = z0 = xx = xy = yy = xz = yz = 0.0
    for row in chosen:
        x0, y0, z0 = x0 + points[row, 0], y0 + points[row, 1], z0 + points[row, 2]
    x0, y0, z0 = x0 / len(chosen), y0 / len(chosen), z0 / len(chosen)
    for row in chosen:
        x, y, z = points[row, 0] - x0, points[row, 1] - y0, points[row, 2] - z0
        xx, xy, yy, xz, yz = xx + x * x, xy + x * y, yy + y * y, xz + x * z, yz + y * z
    determinant = xx * yy - xy * xy
    if not determinant > 1e-9 * (xx + yy) ** 2:
        return np.nan, np.nan, np.nan
    a, b = (xz * yy - yz * xy) / determinant, (yz * xx - xz * xy) / determinant
    return a, b, z0 - a * x0 - b * y0


@kernel
def _consensus(points: np.ndarray, tolerance: float) -> tuple[tuple[float, float, float], int, int]:
    """-> the best plane, and its `_tally`. Its random numbers are the same in every call."""
    best, most, state = (0.0, 0.0, 0.0), -np.inf, 1
    chosen, steepest = np.empty(3, np.int64), math.tan(math.radians(_MOST_TILT))
    for _ in range(_TRIALS):
        for corner in range(3):
            state = state * 48_271 % 2_147_483_647
            chosen[corner] = state % len(points)
        a, b, c = _least_squares(points, chosen)
        if math.hypot(a, b) < steepest:
            on, below = _tally(points, a, b, c, tolerance)
            if on - 2 * below > most:  # things stand on the ground, and little lies beneath it
                best, most = (a, b, c), on - 2 * below
    near = np.empty(len(points), np.int64)
    for _ in range(4):
        (a, b, c), count = best, 0
        for row in range(len(points)):
            near[count] = row
            count += abs(points[row, 2] - a * points[row, 0] - b * points[row, 1] - c) < tolerance
        if count < 3:
            break
        refined = _least_squares(points, near[:count])
        if not math.isnan(refined[0]):
            best = refined
    on, below = _tally(points, best[0], best[1], best[2], tolerance)
    return best, on, below
