"""Tracking with the whole recording at hand."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from pillars.structures import Detections
from pillars.tracking import smoothing
from pillars.tracking.joining import joined
from pillars.tracking.smoothing import Sightings, smooth_path
from pillars.tracking.tracker import PROBABLY_REAL, Tracker, require_threshold
from pillars.tracking.world import View


def track_offline(
    frames: Iterable[tuple[Detections, Any, float]], score_threshold: float = PROBABLY_REAL
) -> list[Detections]:
    """Each frame's boxes, pose and time, as a `Tracker` takes them -> each frame's tracks.

    Broken tracks are joined and their gaps filled. An object has one size, class and score, and a
    smooth path, or one place if it is parked.
    """
    require_threshold(score_threshold)
    views, times, names, pieces = _follow(frames)
    return _finish(views, times, names, pieces, score_threshold)


def _finish(views, times, names, pieces, score_threshold):
    tracks, numbers = [_nothing(names)], [np.zeros(0, int)]
    for seen in joined(pieces):
        if (made := _track(seen, times, score_threshold)) is not None:
            own, boxes, velocity, score = made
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


def _track(seen: Sightings, times: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray, np.ndarray, float] | None:
    """-> its frames, its boxes and velocity in those, and its score; None if that is too low."""
    S = smoothing.S
    seen = _trimmed(seen)
    if (score := _score(seen, times)) < threshold:
        return None
    frames = _frames_shown(seen, times)
    boxes, velocity = smooth_path(seen, times[frames])
    if velocity.any() or len(seen) < 2:
        return frames, boxes, velocity, score
    # A parked object was there through every gap, and for a little while before and after.
    more = S.extend * (score > S.extend_from)
    first, stop = times.searchsorted([seen.times[0] - more, seen.times[-1] + more + 1e-9])
    rows = frames.searchsorted(every := np.arange(first, stop)).clip(max=len(frames) - 1)
    return every, boxes[rows], velocity[rows], score


def _trimmed(seen: Sightings) -> Sightings:
    """Without the detections at its ends that are far weaker than its best."""
    firm = np.flatnonzero(seen.scores >= smoothing.S.trim * seen.scores.max())
    return seen.take(slice(firm[0], firm[-1] + 1))


def _score(seen: Sightings, times: np.ndarray) -> float:
    """The log-odds of its better detections, raised by their number and lowered by the gaps."""
    S = smoothing.S
    scores = np.sort(seen.scores)[-math.ceil(S.best * len(seen)) :].clip(0.01, 0.999)
    odds = S.prior + np.log(scores / (1 - scores)).mean()
    interval = (times[-1] - times[0]) / (len(times) - 1) if len(times) > 1 else 0.1
    # Detections that follow each other closely are much alike, and count for less.
    hits = 1 + (len(seen) - 1) * min(interval / 0.1, 10) ** S.count_power
    odds += S.per_hit * math.log(min(hits, S.most_hits))
    odds -= S.per_miss * math.log((np.diff(seen.frames).clip(max=5).sum() + 1) / len(seen))
    return 1 / (1 + math.exp(-odds))


def _frames_shown(seen: Sightings, times: np.ndarray) -> np.ndarray:
    """Those in which it was seen, and those of its shorter gaps."""
    span = np.arange(seen.frames[0], seen.frames[-1] + 1)
    before, after = seen.frames.searchsorted(span, "right") - 1, seen.frames.searchsorted(span)
    return span[seen.times[after] - seen.times[before] <= smoothing.S.fill_seconds]


def _nothing(names: tuple[str, ...]) -> Detections:
    whole = np.zeros(0, int)
    return Detections(np.zeros((0, 7)), np.zeros(0), whole, names, np.zeros((0, 2)), ids=whole)
