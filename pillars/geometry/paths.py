"""Poses over time."""

from dataclasses import dataclass

import numpy as np

from pillars.geometry.poses import make_poses

_LONGEST_GAP, _BEYOND = 1.1, 0.11  # seconds between two poses, and past the first or last


@dataclass(frozen=True, eq=False)
class TimedPoses:
    times: np.ndarray  # (N,) in order
    quaternions: np.ndarray  # (N, 4)
    translations: np.ndarray  # (N, 3)

    def at(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(F,) times -> (F, 4, 4) poses in between, and (F,) whether each can be relied on."""
        reached = times.clip(self.times[0] - _BEYOND, self.times[-1] + _BEYOND)
        after = self.times.searchsorted(reached).clip(1).clip(max=len(self.times) - 1)
        before = (after - 1).clip(0)
        gaps, passed = self.times[after] - self.times[before], reached - self.times[before]
        share = np.divide(passed, gaps, out=np.zeros(len(times)), where=gaps > 0)[:, None]
        first, second = self.quaternions[before], self.quaternions[after]
        second = np.where((first * second).sum(1, keepdims=True) < 0, -second, second)
        moved = self.translations[after] - self.translations[before]
        poses = make_poses(
            first + share * (second - first), self.translations[before] + share * moved
        )
        is_near = (gaps <= _LONGEST_GAP) | (np.minimum(abs(passed), abs(gaps - passed)) < 1e-3)
        return poses, is_near & (reached == times)
