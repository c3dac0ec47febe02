"""The part of a scene that is labelled. Objects outside it must not be taught as background."""

import math
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from pillars.cpu.kernel import kernel
from pillars.errors import InputError
from pillars.geometry import footprint_corners

_ANGLES = np.arange(16) * math.pi / 8
_NORMALS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


def polygon(setting: Any) -> np.ndarray | None:
    """dataset.region as (K, 2) corners; None for everywhere."""
    if setting in (None, []):
        return None
    with suppress(msgspec.ValidationError):
        if len(corners := msgspec.convert(setting, list[tuple[float, float]])) >= 3:
            return np.array(corners)
    raise InputError(
        "dataset.region must be three or more corners, as in [[0,0],[9,9],[9,0]], or []."
    )


def without_strays(boxes: np.ndarray) -> np.ndarray:
    """(M,) which boxes are not far beyond all the others."""
    reaches = boxes[:, :2] @ _NORMALS.T
    edges = np.quantile(reaches, 0.95, axis=0, method="higher")
    width = (edges + np.roll(edges, len(edges) // 2)).max()
    return (reaches <= edges + max(width / 2, boxes[:, 3].max())).all(1)


def outline(boxes: np.ndarray) -> np.ndarray:
    """(M, 7) boxes -> a (K, 2) convex polygon around them. The fewer they are, the less they say
    about where labelling ends, and the wider is the margin."""
    reaches = (footprint_corners(boxes).reshape(-1, 2) @ _NORMALS.T).max(0)
    width = (reaches + np.roll(reaches, len(reaches) // 2)).max()
    reaches += max(width / 2 / math.sqrt(len(boxes)), np.median(boxes[:, 3:5]) / 2)
    sides = np.stack([_NORMALS, np.roll(_NORMALS, -1, 0)], 1)
    ends = np.column_stack([reaches, np.roll(reaches, -1)])
    return np.linalg.solve(sides, ends[..., None])[..., 0].round(2 - int(math.log10(width)))


@kernel
def within(points: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """(N, 2+) points and any (K, 2) polygon -> (N,): whether a ray crosses it an odd number of
    times."""
    inside = np.zeros(len(points), np.bool_)
    xs, ys = points[:, 0].copy(), points[:, 1].copy()
    for corner in range(len(corners)):
        (x0, y0), (x1, y1) = corners[corner - 1], corners[corner]
        if y0 != y1:
            slope = (x1 - x0) / (y1 - y0)
            for index in range(len(points)):
                x, y = xs[index], ys[index]
                inside[index] ^= ((y0 > y) != (y1 > y)) & (x < x0 + (y - y0) * slope)
    return inside
