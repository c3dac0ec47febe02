"""From a file's named columns to an array of valid points."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from pillars.errors import MALFORMED, InputError, reported_as
from pillars.geometry.ground import ground_height
from pillars.task import LAG, MAX_LAG

XYZI = ("x", "y", "z", "intensity")
MAX_POINTS = 100_000_000
MAP_DISTANCE = 1000.0
"""A cloud whose middle is this many metres from the origin is in map coordinates."""

Columns = Mapping[str, Any]
"""(N,) arrays by name."""

_INTENSITY_ALIASES = ("reflectivity", "reflectance", "remission", "signal", "i")
_FLOAT32_METRES = 2048  # up to here, float32 is within 0.1 mm
_FLOAT32_COUNTS = 2**24
_ROWS_AT_ONCE = 16_384  # they stay in the cache from one column to the next


@dataclass(frozen=True, eq=False)
class Cloud:
    points: np.ndarray  # (N, D) float32, or float64 if that would lose precision
    fields: Sequence[str]
    dropped: dict[str, int]  # points of the file, by reason

    @classmethod
    def of(
        cls,
        stored: Columns,
        source: object,
        fields: Sequence[str] | None = None,
        optional: Sequence[str] = (),
    ) -> Self:
        """`fields`, and those of `optional` that are stored. `source` names it in errors."""
        stored = _by_usual_names(stored)
        if fields is None:
            fields, optional = XYZI[:3], ["intensity", *optional]
        fields = [*fields, *(name for name in optional if name.lower() in stored)]
        if missing := [name for name in fields if name.lower() not in stored]:
            raise InputError(f"{source} has no {', '.join(missing)}. It holds {', '.join(stored)}.")
        columns = [np.asarray(stored[name.lower()]) for name in fields]
        wide = any(map(_outgrows_float32, fields, columns))
        points = np.empty((len(columns[0]), len(fields)), np.float64 if wide else np.float32)
        all_valid = True
        for start in range(0, len(points), _ROWS_AT_ONCE):
            rows = points[start : start + _ROWS_AT_ONCE]
            for number, column in enumerate(columns):
                rows[:, number] = column[start : start + _ROWS_AT_ONCE]
            all_valid = all_valid and bool(np.isfinite(rows).all() and (rows[:, 0] != 0).all())
        finite = returned = points if all_valid else finite_rows(points)
        if not all_valid and tuple(fields[:3]) == XYZI[:3]:
            returned = _without_origin(finite)
        if LAG in fields:
            _require_ages(returned[:, fields.index(LAG)], source)
        dropped = {
            "not finite": len(points) - len(finite),
            "no return": len(finite) - len(returned),
        }
        return cls(returned, fields, dropped)

    @cached_property
    def origin(self) -> np.ndarray:
        """(3,) zero or, in map coordinates, the ground at the cloud's middle."""
        sample = self.points[:: len(self.points) // 1024 + 1, :3].astype(np.float64)
        if not len(sample) or np.abs(middle := np.median(sample, 0))[:2].max() < MAP_DISTANCE:
            return np.zeros(3)
        ground = np.nan_to_num(ground_height(self.points), nan=middle[2])
        return np.array([*middle[:2].round(), round(float(ground), 2)])


def finite_rows(points: np.ndarray) -> np.ndarray:
    finite = np.isfinite(points)
    return points if finite.all() else points.compress(finite.all(1), 0)


def require_point_count(source: object, count: int) -> None:
    if not 0 <= count <= MAX_POINTS:
        raise InputError(
            f"{source} claims {count:,} points, and the limit is {MAX_POINTS:,}. If that is true,"
            " cut it into tiles."
        )


def reading(path: object, kind: str, *errors: type[Exception]) -> AbstractContextManager[None]:
    """Blames a point file for the usual errors of parsing, and for its library's own."""
    fault = f"{path} is not a whole {kind}"
    return reported_as(fault, *MALFORMED, *errors, remedy="Export it again.")


def _by_usual_names(stored: Columns) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for name, column in stored.items():
        named.setdefault(name.lower().removeprefix("scalar_"), column)  # CloudCompare's prefix
    for alias in _INTENSITY_ALIASES:
        if alias in named:
            named.setdefault("intensity", named[alias])
    return named


def _outgrows_float32(name: str, column: np.ndarray) -> bool:
    if np.can_cast(column.dtype, np.float32):
        return False
    limit = _FLOAT32_METRES if name.lower() in XYZI[:3] else _FLOAT32_COUNTS
    if -limit <= column.min(initial=0) and column.max(initial=0) <= limit:
        return False
    return bool(np.isfinite(column[np.abs(column) > limit]).any())


def _without_origin(points: np.ndarray) -> np.ndarray:
    """Many drivers write (0, 0, 0) for a beam that did not return."""
    return points.compress((points[:, 0] != 0) | (points[:, 1] != 0) | (points[:, 2] != 0), 0)


def _require_ages(lags: np.ndarray, source: object) -> None:
    if len(lags) and not 0 <= lags.min() <= lags.max() <= MAX_LAG:
        raise InputError(
            f"{source}: {LAG} must be a point's age in seconds, but runs from {lags.min():g} to"
            f" {lags.max():g}. If that column is nuScenes' ring, name it so in the columns."
        )
