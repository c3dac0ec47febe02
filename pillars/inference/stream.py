"""Detection in a drive's clouds, one after another."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pillars.errors import InputError
from pillars.geometry.poses import checked_pose
from pillars.inference.inputs import Cloud, as_cloud
from pillars.sensor import RecordingFit, SensorFit
from pillars.sensor.estimation import CLOUDS
from pillars.structures import Detections
from pillars.task import LAG, MAX_LAG, Task
from pillars.tracking.sweeps import Sweeps


class Stream:
    """Merges each cloud with the ones before it, as training did, and detects in the result.

    The sensor is fitted on the first few clouds, and that fit then holds.
    """

    def __init__(
        self, detect: Callable[[Cloud, SensorFit], Detections], task: Task, stated: SensorFit
    ) -> None:
        self.detect, self.task, self.form, self.stated = detect, task, task.points, stated
        self._sweeps = Sweeps(task.points, MAX_LAG)
        self._time: float | None = None
        self._first: list[np.ndarray] = []
        self._seen = 0

    def __call__(self, points: Cloud, pose: Any, time: float) -> Detections:
        """`pose` is the (4, 4) world_from_sensor, and `time` is in seconds."""
        merged = self.merge(points, pose, time)
        if self.stated.is_complete:
            return self.detect(merged, self.stated)
        if self._seen < CLOUDS:
            self._recording = RecordingFit(self.task, [*self._first, merged], self.stated)
            self._seen += 1
            self._first = [*self._first, merged] if self._seen < CLOUDS else []
        return self.detect(merged, self._recording.of_cloud(merged))

    def merge(self, points: Cloud, pose: Any, time: float) -> np.ndarray:
        """Add a cloud to the history -> the (N, D) network input."""
        form, fields = self.form, self.form.sensor_fields
        cloud = as_cloud(points, fields)[:, : len(fields)].cpu().numpy().copy()
        pose, gap = checked_pose(pose), None if self._time is None else time - self._time
        if gap is not None and not 0 < gap <= MAX_LAG:
            raise InputError(
                f"time must be in seconds and rise by at most {MAX_LAG:g}, but it moved by"
                f" {gap:g}. After a break, start a new stream."
            )
        self._time = time
        return self._sweeps.merged(cloud, pose, time) if LAG in form.fields else cloud
