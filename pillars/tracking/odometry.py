"""A sensor's motion from its own scans, by small_gicp's registration."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from pillars.geometry.poses import transform, yaw_pose

_POINTS, _VOXEL = 30_000, 0.6  # of a scan, and the metres to which they are thinned
_NEAREST, _FURTHEST = 2.5, 100.0  # metres; nearer points may be of the sensor's own vehicle
_LEAST_WALLS = 50
_LEAST_OVERLAP = 0.4
_ON_SURFACE = 0.04  # metres
_FASTEST, _FASTEST_TURN = 45.0, 60.0  # metres and degrees a second
_LONGEST_GUESS = 2.0  # seconds
_CELL, _CELLS = 0.6, 192  # of the view from above, in which a first guess is searched for


@dataclass(frozen=True, eq=False)
class _Scan:
    """Its `walls` are the points on steep surfaces. The ground looks alike from anywhere."""

    cloud: Any
    tree: Any
    points: np.ndarray  # (N, 3)
    normals: np.ndarray  # (N, 3)
    is_wall: np.ndarray  # (N,)

    @classmethod
    def of(cls, xyz: np.ndarray) -> Self | None:
        import small_gicp

        distances = np.hypot(xyz[:, 0], xyz[:, 1])
        xyz = xyz[(distances > _NEAREST) & (distances < _FURTHEST) & (abs(xyz[:, 2]) < _FURTHEST)]
        if len(xyz) < _LEAST_WALLS:
            return None
        cloud, tree = small_gicp.preprocess_points(np.ascontiguousarray(xyz), _VOXEL)
        points, normals = cloud.points()[:, :3], cloud.normals()[:, :3]
        is_wall = (np.abs(normals[:, 2]) < 0.7) & normals.any(1)
        return cls(cloud, tree, points, normals, is_wall) if is_wall.sum() >= _LEAST_WALLS else None

    @property
    def walls(self) -> np.ndarray:
        return self.points[self.is_wall]

    def agreement(self, other: Self, step: np.ndarray) -> tuple[float, float]:
        """The shares of the other's walls that `step` brings near its own, and right onto them."""
        moved = transform(other.walls, step)
        nearest, squares = map(np.array, self.tree.batch_nearest_neighbor_search(moved))
        near = (squares < _VOXEL**2) & self.is_wall[nearest]
        gaps = np.abs(((moved - self.points[nearest]) * self.normals[nearest]).sum(1))
        return float(near.mean()), float((near & (gaps < _ON_SURFACE)).mean())

    def registered(self, other: Self, guess: np.ndarray) -> np.ndarray:
        import small_gicp

        return np.array(small_gicp.align(self.cloud, other.cloud, self.tree, guess).T_target_source)


class Step(NamedTuple):
    pose: np.ndarray  # (4, 4) the scan before from this one, in metres
    fault: str = ""  # why that is only a guess from the speed so far


BARE = "show too few walls or objects to be registered"
UNLIKE = "match too little of the scan before"


class Odometry:
    """`level` is the (4, 4) turn that stands the sensor upright, and `units` are the metres in its
    points' unit. A sensor that stands still gets exactly no motion, so it does not drift."""

    def __init__(self, level: np.ndarray | None = None, units: float = 1) -> None:
        self._level, self._units = np.eye(4) if level is None else level, units
        self._last: _Scan | None = None
        self._step, self._seconds, self._overlap = np.eye(4), 0.0, 1.0

    def __call__(self, points: np.ndarray, seconds: float) -> Step:
        """The next (N, 3+) scan, `seconds` after the one before."""
        last, scan = self._last, self._scan(points)
        self._last, step, fault = scan, self._guess(seconds), BARE
        if last is not None and scan is not None:
            found, overlap = self._best_step(last, scan, seconds)
            if self._is_still(last, scan, found):
                found, overlap = np.eye(4), last.agreement(scan, np.eye(4))[0]
                # Kept so that a creep adds up until it shows, but not once the traffic has changed.
                self._last = last if overlap > 0.8 else scan
            fault, self._overlap = UNLIKE, 1.0
            if overlap >= _LEAST_OVERLAP:
                fault, step, self._overlap = "", found, overlap
                self._step, self._seconds = found, seconds
        return Step(self._level.T @ step @ self._level, fault)

    def correction(
        self, before: np.ndarray, after: np.ndarray, seconds: float, claimed: np.ndarray
    ) -> np.ndarray | None:
        """The step between two scans, if it fits them far better than the `claimed` one does."""
        last, scan = self._scan(before), self._scan(after)
        if last is None or scan is None:
            return None
        step, overlap = self._best_step(last, scan, seconds)
        own = last.agreement(scan, self._level @ claimed @ self._level.T)[0]
        return self._level.T @ step @ self._level if overlap > max(own / 0.85, 0.5) else None

    def _guess(self, seconds: float) -> np.ndarray:
        share = min(seconds, _LONGEST_GUESS) / self._seconds if self._seconds else 0
        guess = yaw_pose(share * math.atan2(self._step[1, 0], self._step[0, 0]))
        guess[:3, 3] = share * self._step[:3, 3]
        return guess

    def _scan(self, points: np.ndarray) -> _Scan | None:
        # An irrational stride, which cannot fall in step with the sensor's beams.
        rows = np.arange(0, len(points), max(len(points) / _POINTS + math.pi / 100, 1)).astype(int)
        return _Scan.of(transform(points[rows, :3] * self._units, self._level))

    def _best_step(self, last: _Scan, scan: _Scan, seconds: float) -> tuple[np.ndarray, float]:
        """From the speed so far; and if that matches worse than usual, from a search too."""
        steps = [last.registered(scan, self._guess(seconds))]
        overlaps = [last.agreement(scan, steps[0])[0]]
        if overlaps[0] < max(0.93 * self._overlap, _LEAST_OVERLAP):
            steps.append(last.registered(scan, _searched(last.walls, scan.walls, seconds)))
            overlaps.append(last.agreement(scan, steps[1])[0])
        return steps[int(np.argmax(overlaps))], max(overlaps)

    def _is_still(self, last: _Scan, scan: _Scan, step: np.ndarray) -> bool:
        return last.agreement(scan, np.eye(4))[1] >= 0.97 * last.agreement(scan, step)[1]


def _searched(before: np.ndarray, after: np.ndarray, seconds: float) -> np.ndarray:
    """The turn and shift at which two scans' (N, 3) walls match best, seen from above."""
    shifts = np.fft.fftfreq(_CELLS, 1 / _CELLS) * _CELL
    reachable = np.hypot(shifts[:, None], shifts) <= _FASTEST * seconds + 2 * _CELL
    turns, target = math.ceil(min(_FASTEST_TURN * seconds, 45) / 2), _spectrum(before)
    best, most = np.eye(4), 0.0
    for degrees in 2 * np.arange(-turns, turns + 1):
        pose = yaw_pose(math.radians(degrees))
        matches = np.fft.irfft2(target * _spectrum(transform(after, pose)).conj()) * reachable
        if matches.max() > most:
            pose[:2, 3] = shifts[list(np.unravel_index(matches.argmax(), matches.shape))]
            best, most = pose, matches.max()
    return best


def _spectrum(points: np.ndarray) -> np.ndarray:
    cells = np.floor(points[:, :2] / _CELL).astype(int) + _CELLS // 2
    image = np.zeros((_CELLS, _CELLS), np.float32)
    image[*cells[((cells >= 0) & (cells < _CELLS)).all(1)].T] = 1
    return np.fft.rfft2(image)
