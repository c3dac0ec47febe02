"""A pinhole camera beside the LiDAR."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pillars.geometry.poses import transform


@dataclass(frozen=True, eq=False)
class Camera:
    image_from_lidar: np.ndarray  # (3, 4) to u * depth, v * depth and depth
    size: tuple[int, int]  # width, height
    image: str = ""  # its file, within the dataset

    def sees(self, points: np.ndarray) -> np.ndarray:
        """(N, 3+) points -> (N,) which fall in the image."""
        return self._in_image(*self._projected(points))

    def pixels(self, points: np.ndarray, shape: Sequence[int]) -> tuple[np.ndarray, ...]:
        """(N, 3+) points -> the (K,) that it sees, with their rows and columns in a map of
        `shape` that is stretched over the image."""
        u, v, depth = self._projected(points)
        width, height = self.size[0] * depth, self.size[1] * depth
        seen = np.flatnonzero(self._in_image(u, v, depth))
        rows, columns = v[seen] / height[seen] * shape[0], u[seen] / width[seen] * shape[1]
        return seen, rows.astype(np.int64), columns.astype(np.int64)

    def _projected(self, points: np.ndarray) -> np.ndarray:
        return transform(points[:, :3], np.asarray(self.image_from_lidar)).T

    def _in_image(self, u: np.ndarray, v: np.ndarray, depth: np.ndarray) -> np.ndarray:
        return (u >= 0) & (u < self.size[0] * depth) & (v >= 0) & (v < self.size[1] * depth)
