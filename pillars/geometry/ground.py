"""The height of the ground, from the lowest return in each cell of a patch."""

import math

import numpy as np

from pillars.cpu.kernel import kernel

_CELLS = 16  # along a patch's side
_LEAST_CELLS = 4
_SHARE = 0.35  # below the median, since things stand on the ground and little lies beneath it
_SAMPLE = 8192


def ground_height(points: np.ndarray) -> float:
    """Around the middle of an (N, 3+) cloud. NaN if it has too few points."""
    if not len(points):
        return math.nan
    xyz = points[:: len(points) // _SAMPLE + 1, :3].astype(np.float64)
    middle = np.median(xyz[:, :2], 0)
    reach = np.quantile(np.abs(xyz[:, :2] - middle).max(1), 0.75)
    return float(_patch_heights(xyz, middle[None], np.array([reach]))[0])


def rough_ground(heights: np.ndarray) -> float:
    """From (N,) heights alone: good enough to shade points by."""
    heights = heights[np.isfinite(heights)]
    return float(np.quantile(heights, 0.15)) if len(heights) else 0.0


def ground_under(points: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """(N, 3+) points and (M, 7) boxes -> (M,) heights; NaN where too little is seen nearby."""
    sides = boxes[:, 3:5].astype(np.float64)
    return _patch_heights(points, boxes[:, :2].astype(np.float64), sides.max(1) / 2 + boxes[:, 5])


@kernel
def _patch_heights(points: np.ndarray, centres: np.ndarray, reaches: np.ndarray) -> np.ndarray:
    heights = np.full(len(centres), np.nan)
    xs, ys = points[:, 0].copy(), points[:, 1].copy()
    for patch in range(len(centres)):
        (x, y), reach = centres[patch], reaches[patch]
        lowest = np.full((_CELLS + 1) ** 2, np.inf)
        for index in range(len(points)):
            dx, dy = xs[index] - x, ys[index] - y
            if abs(dx) < reach and abs(dy) < reach:
                column, row = int((dx / reach + 1) * _CELLS / 2), int((dy / reach + 1) * _CELLS / 2)
                cell = row * (_CELLS + 1) + column
                lowest[cell] = min(lowest[cell], points[index, 2])
        seen = np.sort(lowest[lowest < np.inf])
        if len(seen) >= _LEAST_CELLS:
            heights[patch] = seen[int(_SHARE * len(seen))]
    return heights
