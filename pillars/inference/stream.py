"""Detection in a drive's clouds, one after another."""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from pillars.errors import InputError
from pillars.geometry.poses import merge_sweeps
from pillars.inference.inputs import Cloud, as_cloud
from pillars.structures import Detections
from pillars.task import MAX_LAG, PointFormat


class Stream:
    """Merges each cloud with the ones before it, as training did, and detects in the result."""

    def __init__(self, detect: Callable[[Cloud], Detections], form: PointFormat) -> None:
        self.detect, self.form = detect, form
        self._history: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=form.sweeps)

    def __call__(self, points: Cloud, pose: Any, time: float) -> Detections:
        """`pose` is the (4, 4) world_from_sensor, and `time` is in seconds."""
        return self.detect(self.merge(points, pose, time))

    def merge(self, points: Cloud, pose: Any, time: float) -> np.ndarray:
        """Add a cloud to the history -> the (N, D) network input."""
        form, fields = self.form, self.form.sensor_fields
        cloud = as_cloud(points, fields)[:, : len(fields)].cpu().numpy().copy()
        pose = np.array(pose, np.float64)
        if pose.shape != (4, 4) or not _is_rigid(pose):
            raise InputError("pose must be a (4, 4) rigid world_from_sensor, its last row 0 0 0 1.")
        gap = time - self._history[0][2] if self._history else None
        if gap is not None and not 0 < gap <= MAX_LAG:
            raise InputError(
                f"time must be in seconds and rise by at most {MAX_LAG:g}, but it moved by"
                f" {gap:g}. After a break, start a new stream."
            )
        self._history.appendleft((cloud, pose, time))
        recent = [entry for entry in self._history if time - entry[2] <= MAX_LAG]
        clouds, poses, times = zip(*recent, strict=True)
        merged = merge_sweeps(clouds, np.stack(poses), [time - t for t in times], form.ego_radius)
        return merged[:, : len(form.fields)]


def _is_rigid(pose: np.ndarray) -> bool:
    orthonormal = np.allclose(pose[:3, :3] @ pose[:3, :3].T, np.eye(3), atol=1e-3)
    return bool(orthonormal and np.isfinite(pose).all() and np.allclose(pose[3], [0, 0, 0, 1]))
