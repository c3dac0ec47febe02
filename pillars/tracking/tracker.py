"""Tracking as the frames come."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from pillars.errors import InputError
from pillars.structures import Detections
from pillars.tracking.tracks import LONGEST_WAIT, TRACK, advance
from pillars.tracking.world import View, World

PROBABLY_REAL = 0.5
MOST_BOXES = 5000  # of a frame; the time grows with their square

_CREEPING = 0.5  # m/s
_SHOWN_UNSEEN = 0.35  # seconds; a track that is hidden for longer lives on, but gives no box


class Tracker:
    """Follows one recording's objects. A box's score is its track's, and a track is left out for as
    long as that is under `score_threshold`."""

    def __init__(self, score_threshold: float = PROBABLY_REAL) -> None:
        require_threshold(score_threshold)
        self.score_threshold = score_threshold
        self._tracks, self._world = np.zeros(0, TRACK), World()
        self._labels: dict[str, int] = {}
        self._time: float | None = None
        self._shown, self._place, self._has_moved = 0, np.zeros(3), False

    def __call__(self, found: Detections, pose: Any, time: float) -> Detections:
        """One frame's boxes, in metres -> its tracks in the same frame, with `ids` and `velocity`.

        `pose` is the (4, 4) world_from_sensor, or None if the sensor is fixed. `time` is in
        seconds. Velocity is over the ground, along the sensor's axes.
        """
        view, _, tracks = self.step(found, pose, time)
        boxes = np.column_stack(
            [tracks["state"][:, :2], tracks["z"], tracks["sides"], tracks["yaw"]]
        )
        names, velocity = tuple(self._labels), tracks["state"][:, 2:]
        return view.to_sensor(
            Detections(boxes, tracks["score"], tracks["label"], names, velocity, ids=tracks["id"])
        )

    def step(
        self, found: Detections, pose: Any, time: float
    ) -> tuple[View, Detections, np.ndarray]:
        """-> the frame's view, its boxes in the world, and the `TRACK`s to show, the best first."""
        seconds = self._seconds_to(time)
        require_boxes(found, "The frame")
        view, self._time = self._world.view(found, pose), time
        known = [self._labels.setdefault(name, len(self._labels)) for name in found.class_names]
        labels = np.array(known, np.int64)[np.asarray(found.labels, np.int64)]
        seen = view.to_world(replace(found, labels=labels, class_names=tuple(self._labels)))
        seen = self._without_own_vehicle(seen, view.pose[:3, 3], seconds)
        velocity = np.full((len(seen.boxes), 2), np.nan) if seen.velocity is None else seen.velocity
        boxes, scores = np.ascontiguousarray(seen.boxes), np.array(seen.scores, np.float64)
        order = np.argsort(-scores, kind="stable")
        tracks = self._tracks if seconds <= LONGEST_WAIT else self._tracks[:0]
        self._tracks = tracks = advance(
            tracks, boxes, velocity, scores, seen.labels, order, seconds
        )
        is_shown = (tracks["score"] >= self.score_threshold) & (tracks["unseen"] <= _SHOWN_UNSEEN)
        shown = np.flatnonzero(is_shown)
        shown = shown[np.argsort(-tracks["score"][shown], kind="stable")]
        if len(new := shown[tracks["id"][shown] == 0]):
            tracks["id"][new] = self._shown + 1 + np.arange(len(new))
            self._shown += len(new)
        return view, seen, tracks[shown]

    def _without_own_vehicle(
        self, seen: Detections, place: np.ndarray, seconds: float
    ) -> Detections:
        """That is a box right under a sensor which has moved."""
        self._has_moved |= seconds > 0 and math.dist(place, self._place) > _CREEPING * seconds
        self._place = place
        dx, dy, dz = (place - seen.boxes[:, :3]).T
        under = (np.hypot(dx, dy) < seen.boxes[:, 3] / 2) & (np.abs(dz) < 1.5 * seen.boxes[:, 5])
        return seen.take(~under) if self._has_moved and under.any() else seen

    def _seconds_to(self, time: float) -> float:
        if not math.isfinite(time):
            raise InputError(f"time must be a number of seconds, not {time}.")
        if self._time is not None and time <= self._time:
            raise InputError(
                f"Time must rise, but {time} s follows {self._time} s. Use a new Tracker for each"
                " recording."
            )
        return 0.0 if self._time is None else float(time - self._time)


def require_threshold(score_threshold: float) -> None:
    if not 0 <= score_threshold <= 1:
        raise InputError(f"score_threshold must be from 0 to 1, not {score_threshold}.")


def require_boxes(found: Detections, source: str) -> None:
    boxes, scores = found.boxes, found.scores
    if len(boxes) > MOST_BOXES:
        raise InputError(
            f"{source} has {len(boxes):,} boxes, and up to {MOST_BOXES:,} are tracked. Raise the"
            " detector's score threshold."
        )
    if not (math.isfinite(boxes.sum() + scores.sum()) and (boxes[:, 3:6] > 0).all()):
        raise InputError(f"{source} has a box with no size, or with a value that is not finite.")
    if not 0 <= scores.min(initial=0) <= scores.max(initial=0) <= 1:
        raise InputError(
            f"{source} has scores from {scores.min():g} to {scores.max():g}, not from 0 to 1. If"
            " they are logits, take their sigmoid."
        )
