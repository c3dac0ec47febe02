"""Merging each cloud with the ones before it, as training did."""

from collections import deque

import numpy as np

from pillars.geometry.poses import merge_sweeps
from pillars.task import PointFormat


def usual_span(sweeps: int) -> float:
    """The seconds that so many sweeps span in training, with some room: nuScenes' come at 20 Hz,
    and the few that other datasets merge at 10 Hz."""
    return max(min(0.1 * sweeps, 0.55), 0.055 * sweeps)


class Sweeps:
    """The latest clouds, up to as many as the model merges and up to `span` seconds old."""

    def __init__(self, form: PointFormat, span: float) -> None:
        self.form, self.span = form, span
        self._history: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=form.sweeps)

    def clear(self) -> None:
        self._history.clear()

    def merged(self, cloud: np.ndarray, pose: np.ndarray, time: float) -> np.ndarray:
        """Add an (n, D) cloud, which is kept -> (N, D + 1) in its frame, with each point's lag."""
        self._history.appendleft((cloud, pose, time))
        recent = [entry for entry in self._history if time - entry[2] <= self.span]
        clouds, poses, times = zip(*recent, strict=True)
        return merge_sweeps(
            clouds, np.stack(poses), [time - t for t in times], self.form.ego_radius
        )
