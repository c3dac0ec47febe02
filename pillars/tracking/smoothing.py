"""One object's path through all its detections."""

import math
from dataclasses import dataclass

import numpy as np

from pillars.cpu.kernel import kernel
from pillars.structures import Rows

# In metres and radians: how far a rate wanders in a second.
_AGILITY, _Z_AGILITY, _YAW_AGILITY = 0.65, 0.3, 0.5  # the first is for an object 1 m long
_PARKED, _LEVEL = 0.1, 0.25  # metres that such an object strays by if it is parked, and in z


@dataclass(frozen=True, eq=False)
class Sightings(Rows):
    """Detections in the world's frame; an object's are in the order of time."""

    frames: np.ndarray  # (N,)
    times: np.ndarray  # (N,)
    boxes: np.ndarray  # (N, 7)
    velocity: np.ndarray  # (N, 2) the model's, or NaN
    scores: np.ndarray  # (N,)
    labels: np.ndarray  # (N,)
    sensors: np.ndarray  # (N, 2) where each was seen from

    @property
    def label(self) -> int:
        return int(np.bincount(self.labels, self.scores + 1e-6).argmax())


def smooth_path(seen: Sightings, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """-> (T, 7) boxes, all of one size, and (T, 2) velocity, which is exactly 0 if it is parked.
    `times` include those of `seen`."""
    weights = seen.scores + 1e-3
    distances = np.hypot(*(seen.boxes[:, :2] - seen.sensors).T)
    size = np.average(seen.boxes[:, 3:6], 0, np.sqrt(weights) / (distances + 5))
    centres, yaws = seen.boxes[:, :3], _steady_yaws(seen.boxes[:, 6], weights)
    noise = (0.15 + 0.01 * size[0]) * (5 - 4 * seen.scores)
    places = times.searchsorted(seen.times)

    def smoothed(values: np.ndarray, rates: np.ndarray, agility: float) -> np.ndarray:
        """A second pass trusts those less that the first has left far from the path."""
        table = np.full((len(times), 2, values.shape[1]), np.nan)
        table[places, 0], table[places, 1] = values, rates
        variances = np.ones(len(times))
        variances[places] = noise**2
        path = _rauch(times, table, variances, agility**2)
        variances[places] += np.square(path[places, 0] - values).sum(1)
        return _rauch(times, table, variances, agility**2)

    unknown = np.full((len(seen), 1), np.nan)
    ground = smoothed(centres[:, :2], seen.velocity, _AGILITY * min(max(size[:2]), 5) ** 0.7)
    z = smoothed(centres[:, 2:], unknown, _Z_AGILITY)[:, 0]
    yaw = smoothed(yaws[:, None], unknown, _YAW_AGILITY)[:, 0]
    boxes = np.column_stack([ground[:, 0], z, np.tile(size, (len(times), 1)), yaw])
    middle = np.average(boxes[places], 0, weights**2)
    strays = np.sqrt(np.average(np.square(boxes[places] - middle), 0, weights**2))
    duration = seen.times[-1] - seen.times[0]
    if math.hypot(*strays[:2]) < _PARKED * min(size[0] ** 0.5, duration):
        # Estimated poses drift most in height.
        held = [0, 1, 6, *[2] * int(strays[2] < _LEVEL)]
        boxes[:, held] = middle[held]
        return boxes, np.zeros((len(times), 2))
    return boxes, ground[:, 1]


def _steady_yaws(yaws: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Without half turns or jumps, and facing the way that most of them do."""
    doubled = np.convolve(weights * np.exp(2j * yaws), np.ones(5))[2:-2]
    axes = np.unwrap(np.angle(doubled)) / 2
    axes += math.pi * (weights @ np.cos(yaws - axes) < 0)
    return axes + (yaws - axes + math.pi / 2) % math.pi - math.pi / 2


@kernel
def _rauch(times: np.ndarray, table: np.ndarray, variances: np.ndarray, noise: float) -> np.ndarray:
    """The Rauch-Tung-Striebel smoother for constant velocity. `table` is (T, 2, D) measured values
    and rates, NaN where there is none -> the same, smoothed and filled."""
    path, spreads = np.zeros(table.shape), np.zeros((len(times), 3))
    pp, pv, vv = 1e8, 0.0, 1e3  # the covariance of a value and its rate
    for now in range(len(times)):
        dt = times[now] - times[max(now - 1, 0)]
        pp, pv, vv = _spread_after(pp, pv, vv, dt, noise)
        for axis in range(table.shape[2]):
            value, rate = (
                (path[now - 1, 0, axis], path[now - 1, 1, axis])
                if now
                else (table[0, 0, axis], 0.0)
            )
            path[now, 0, axis], path[now, 1, axis] = value + dt * rate, rate
        for kind in range(2):
            if math.isnan(table[now, kind, 0]):
                continue
            first, second, total = (pv, vv, vv + 1.0) if kind else (pp, pv, pp + variances[now])
            for axis in range(table.shape[2]):
                surprise = (table[now, kind, axis] - path[now, kind, axis]) / total
                path[now, 0, axis] += first * surprise
                path[now, 1, axis] += second * surprise
            pp, pv, vv = pp - first**2 / total, pv - first * second / total, vv - second**2 / total
        spreads[now, 0], spreads[now, 1], spreads[now, 2] = pp, pv, vv
    for now in range(len(times) - 2, -1, -1):
        dt, (pp, pv, vv) = times[now + 1] - times[now], spreads[now]
        a, b, c = _spread_after(pp, pv, vv, dt, noise)
        for axis in range(table.shape[2]):
            moved = path[now + 1, 0, axis] - path[now, 0, axis] - dt * path[now, 1, axis]
            sped = path[now + 1, 1, axis] - path[now, 1, axis]
            first, second = (
                (c * moved - b * sped) / (a * c - b * b),
                (a * sped - b * moved) / (a * c - b * b),
            )
            path[now, 0, axis] += (pp + dt * pv) * first + pv * second
            path[now, 1, axis] += (pv + dt * vv) * first + vv * second
    return path


@kernel
def _spread_after(pp: float, pv: float, vv: float, dt: float, noise: float) -> tuple[float, ...]:
    return (
        pp + 2 * dt * pv + dt * dt * vv + noise * dt**3 / 3,
        pv + dt * vv + noise * dt**2 / 2,
        vv + noise * dt,
    )
