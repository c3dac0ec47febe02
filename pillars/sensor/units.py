"""A cloud's unit of length, and the clouds that no fit can make sense of."""

import math

import numpy as np

from pillars.errors import InputError
from pillars.sensor.ground import ground_plane

UNITS = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048}
"""In metres. Feet are never guessed: such a cloud looks like one from a higher mount."""

_LEAST_POINTS = 1000  # to judge by
_WIDEST_SCAN = 100.0  # metres of spread
_USUAL_SPREAD = 8.0
_LEAST_SPREAD = 0.05
_LEAST_DENSITY = 1.0  # points a square metre; a sparser map shows no object


def spread_of(xyz: np.ndarray) -> float:
    """The median distance of (N, 2+) points from their middle, seen from above."""
    xy = xyz[:: len(xyz) // 512 + 1, :2]
    offsets = xy - np.sort(xy, 0)[len(xy) // 2]
    return float(np.sort(np.hypot(offsets[:, 0], offsets[:, 1]))[len(xy) // 2])


def guess_unit(xyz: np.ndarray, count: int) -> float:
    """An (N, 3) sample of a cloud of `count` points -> its unit in metres."""
    if count < _LEAST_POINTS or not len(xyz):
        return 1.0
    spread = spread_of(xyz)
    if spread < _LEAST_SPREAD and _extents(xyz)[:2].max() > 0:
        in_degrees = _extents(xyz)[2] > 100 * spread
        cause = "x and y seem to be longitude and latitude. Project them to metres, as with UTM."
        raise InputError(
            f"Half of the cloud lies within {spread:.2g} of its middle, which is too small for a"
            f" scene in metres. {cause if in_degrees else 'If it is in another unit, give units=.'}"
        )
    if spread < _WIDEST_SCAN or _is_dense(xyz, count):
        return 1.0
    unit = min(UNITS["cm"], UNITS["mm"], key=lambda u: abs(math.log(u * spread / _USUAL_SPREAD)))
    around_origin = np.abs(np.median(xyz, 0)).max() * unit < _WIDEST_SCAN
    if around_origin and _extents(xyz)[2] * unit > 0.5 and ground_plane(xyz * unit):
        return unit
    raise InputError(
        f"Half of the cloud's {count:,} points lie over {spread:.3g} from its middle, which is too"
        " sparse for a scene in metres. If it is in another unit, give units=. If it is a .bin"
        " file, check columns= and dtype=."
    )


def require_z_up(xyz: np.ndarray) -> None:
    """For (N, 3) points in metres that show no ground."""
    extents = _extents(xyz) if len(xyz) >= _LEAST_POINTS else np.zeros(3)
    flattest = int(extents.argmin())
    if extents[2] > max(8, 2.5 * extents[flattest]):
        raise InputError(
            f"The cloud spans {extents[2]:.0f} m along z and only {extents[flattest]:.1f} m along"
            f" {'xy'[flattest]}, and shows no ground: z does not seem to point up. Turn the cloud,"
            " or give pitch= and roll=."
        )


def _extents(xyz: np.ndarray) -> np.ndarray:
    """(3,) without the outer twentieth at each end."""
    return np.ptp(np.quantile(xyz, [0.05, 0.95], axis=0), axis=0)


def _is_dense(xyz: np.ndarray, count: int) -> bool:
    """Whether the typical point has the neighbours that it would have in metres."""
    xy = xyz[:, :2]
    offsets = xy[:: len(xy) // 64 + 1, None] - xy
    radius = np.median(np.partition(np.hypot(*offsets.T), 4, axis=0)[4])  # to the fourth nearest
    return bool(4 * count / len(xy) > _LEAST_DENSITY * math.pi * radius**2)
