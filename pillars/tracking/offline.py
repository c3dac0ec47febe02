"""Tracking with the whole recording at hand."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from pillars.structures import Detections
from pillars.tracking.joining import joined
from pillars.tracking.smoothing import Sightings, smooth_path
from pillars.tracking.tracker import PROBABLY_REAL, Tracker, require_threshold
from pillars.tracking.world import View

_LONGEST_FILLED, _PARKED_MARGIN = 1.5, 0.55  # seconds


def track_offline(
    frames: Iterable[tuple[Detections, Any, float]], score_threshold: float = PROBABLY_REAL
) -> list[Detections]:
    """Each frame's boxes, pose and time, as a `Tracker` takes them -> each frame's tracks.

    Broken tracks are joined and their gaps filled. An object has one size, class and score, and a
    smooth path, or one place if it is parked.
    """
    require_threshold(score_threshold)
    views, times, names, pieces = _follow(frames)
    interval = float(np.median(np.diff(times))) if len(times) > 1 else 0.1
    tracks, numbers = [_nothing(names)], [np.zeros(0, int)]
    for seen in map(_trimmed, joined(pieces)):
        if (score := _score(seen, interval)) >= score_threshold:
            own, boxes, velocity = _path(seen, times, score)
            scores, labels, ids = (np.full(len(own), v) for v in (score, seen.label, len(tracks)))
            tracks.append(Detections(boxes, scores, labels, names, velocity, ids=ids))
            numbers.append(own)
    every, frame_of = Detections.join(tracks), np.concatenate(numbers)
    order = np.lexsort([-every.scores, frame_of])
    parts = np.split(order, frame_of[order].searchsorted(np.arange(1, len(views))))
    return [view.to_sensor(every.take(rows)) for view, rows in zip(views, parts, strict=False)]


def _follow(
    frames: Iterable[tuple[Detections, Any, float]],
) -> tuple[Sequence[View], np.ndarray, tuple[str, ...], list[Sightings]]:
    """-> each frame's view and time, the classes, and the detections of each online track."""
    tracker, views, times, parts, ids = Tracker(0), [], [], [], []
    names: tuple[str, ...] = ()
    for number, (found, pose, time) in enumerate(frames):
        view, seen, tracks = tracker.step(found, pose, time)
        tracks = tracks[tracks["row"] >= 0]
        seen, count, names = seen.take(tracks["row"]), len(tracks), seen.class_names
        velocity = np.full((count, 2), np.nan) if seen.velocity is None else seen.velocity
        when, sensors = (
            (np.full(count, number), np.full(count, time, float)),
            np.tile(view.pose[:2, 3], (count, 1)),
        )
        parts.append(
            Sightings(*when, seen.boxes, velocity, seen.scores.astype(float), seen.labels, sensors)
        )
        views.append(view)
        times.append(time)
        ids.append(tracks["id"].copy())
    if not any(map(len, ids)):
        return views, np.array(times), names, []
    every, owners = Sightings.join(parts), np.concatenate(ids)
    order = np.argsort(owners, kind="stable")
    pieces = np.split(order, np.flatnonzero(np.diff(owners[order])) + 1)
    return views, np.array(times, float), names, [every.take(rows) for rows in pieces]


def _trimmed(seen: Sightings) -> Sightings:
    """Without the detections at its ends that are far weaker than its best."""
    firm = np.flatnonzero(seen.scores >= 0.12 * seen.scores.max())
    return seen.take(slice(firm[0], firm[-1] + 1))


def _score(seen: Sightings, interval: float) -> float:
    """The mean log-odds of its detections, raised by their number and lowered by the gaps."""
    scores = seen.scores.clip(0.01, 0.999)
    # Detections that follow each other closely are much alike, and count for less.
    hits = 1 + (len(seen) - 1) * min(10 * interval, 10) ** 0.6
    frames = np.diff(seen.frames).clip(max=5).sum() + 1
    odds = np.log(scores / (1 - scores)).mean() + 0.6 * math.log(min(hits, 100)) - 1.8
    return 1 / (1 + math.exp(0.75 * math.log(frames / len(seen)) - odds))


def _path(seen: Sightings, times: np.ndarray, score: float) -> tuple[np.ndarray, ...]:
    """-> the (T,) frames in which it is shown, with its (T, 7) boxes and (T, 2) velocity."""
    span = np.arange(seen.frames[0], seen.frames[-1] + 1)
    before, after = seen.frames.searchsorted(span, "right") - 1, seen.frames.searchsorted(span)
    frames = span[seen.times[after] - seen.times[before] <= _LONGEST_FILLED]
    boxes, velocity = smooth_path(seen, times[frames])
    if velocity.any() or len(seen) < 2:
        return frames, boxes, velocity
    # A parked object was there through every gap, and for a little while before and after.
    more = _PARKED_MARGIN * (score > 0.3)
    every = np.arange(*times.searchsorted([seen.times[0] - more, seen.times[-1] + more + 1e-6]))
    rows = frames.searchsorted(every).clip(max=len(frames) - 1)
    return every, boxes[rows], velocity[rows]


def _nothing(names: tuple[str, ...]) -> Detections:
    whole = np.zeros(0, int)
    return Detections(np.zeros((0, 7)), np.zeros(0), whole, names, np.zeros((0, 2)), ids=whole)
