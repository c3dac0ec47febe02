"""The live tracks, and one frame's step: predict, match, update, start and end.

Every noise follows from a box's size and from the time that has passed, never from its class or
from the frame rate. docs/benchmarks.md says what the constants were tuned on.
"""

import math
from typing import Any

import numpy as np

from pillars.cpu.kernel import kernel
from pillars.geometry.assignment import cheapest_matching
from pillars.geometry.kernels import greedy_nms
from pillars.tracking import kalman

TRACK = np.dtype(
    [
        ("id", "i8"),  # 0 until it is first shown
        ("row", "i8"),  # of its detection in this frame, or -1
        ("label", "i8"),
        ("label_lead", "f8"),  # of the votes for that class over those for others
        ("state", "f8", 4),
        ("covariance", "f8", (4, 4)),
        ("is_new", "?"),  # whether its velocity is still unknown
        ("z", "f8"),
        ("sides", "f8", 3),
        ("weight", "f8"),  # of the detections in the sides
        ("yaw", "f8"),
        ("front_lead", "f8"),  # of the votes for that yaw over those for its opposite
        ("odds", "f8"),  # this and the next two are sums that fade with time
        ("hits", "f8"),
        ("misses", "f8"),
        ("latest_odds", "f8"),
        ("age", "f8"),  # seconds from its first detection to its last
        ("unseen", "f8"),  # seconds since its last
        ("score", "f8"),
    ],
    align=True,
)

LONGEST_WAIT = 10.0  # seconds for which a hidden track lives on, if it stood still
_PATIENCE, _FIRST_PATIENCE = 2.0, 0.37  # likewise if it moved, and after a single detection
_MEMORY = 0.8  # seconds in which the evidence for a track fades
_Z_SECONDS, _YAW_SECONDS, _SIZE_SECONDS = 0.15, 0.13, 1.0  # in which each follows the detections
_SAME_OBJECT = 0.25  # IoU
_GATE = 6.2  # the cost at which a box is as likely to be a new object


@kernel
def advance(
    tracks: Any,
    boxes: np.ndarray,
    velocity: np.ndarray,
    scores: np.ndarray,
    labels: np.ndarray,
    order: np.ndarray,
    seconds: float,
) -> Any:
    """The tracks `seconds` later. The (M, 7) boxes and (M, 2) velocity, NaN if unknown, are in the
    world's frame, and `order` lists them by falling score."""
    for track in tracks:
        _predict(track, seconds)
    # Most heads can give one object a box in each of two classes.
    unused = greedy_nms(boxes, order, _SAME_OBJECT, False)
    rows = cheapest_matching(_costs(tracks, boxes, scores, labels, unused))
    after, count = np.zeros(len(tracks) + len(boxes), TRACK), 0
    for number in range(len(tracks)):
        track, row = tracks[number], rows[number]
        patience = min(_FIRST_PATIENCE + 2 * track.age, _PATIENCE)
        if row >= 0:
            unused[row] = False
        elif track.unseen > (LONGEST_WAIT if _is_waiting(track) else patience):
            continue
        after[count] = track
        after[count].row = row
        count += 1
    for row in order:
        if unused[row]:
            after[count].row = row
            count += 1
    for number in range(count):
        track = after[number]
        row = track.row
        if row < 0:
            track.misses += 1
        else:
            _update_motion(track, boxes[row], velocity[row], scores[row])
            _update_box(track, boxes[row], scores[row])
            _update_evidence(track, scores[row], labels[row])
        track.score = _score(track)
    return after[:count]


@kernel
def _log_odds(score: float) -> float:
    score = min(max(score, 0.01), 0.999)
    return math.log(score / (1 - score))


@kernel
def _variance(length: float, score: float) -> float:
    """Of a detection's position, in square metres."""
    return ((0.05 + 0.017 * length) * (1.8 - 0.8 * score)) ** 2


@kernel
def _is_waiting(track: Any) -> bool:
    """Whether it is hidden, and stood still when last seen. It is then looked for just there."""
    is_slow = math.hypot(track.state[2], track.state[3]) < 0.22 * track.sides[0]
    return is_slow and min(track.unseen, track.age) > 0.45


@kernel
def _predict(track: Any, seconds: float) -> None:
    if not _is_waiting(track):
        kalman.predict(track.state, track.covariance, seconds)
        agility = min(max(track.sides[0], track.sides[1]), 5.0) ** 1.4 * seconds
        kalman.add_noise(track.covariance, track.yaw, 0.4 * agility, 0.13 * agility, seconds)
    track.unseen += seconds
    fading = math.exp(-seconds / _MEMORY)
    track.odds *= fading
    track.hits *= fading
    track.misses *= fading


@kernel
def _costs(
    tracks: Any, boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray, usable: np.ndarray
) -> np.ndarray:
    """(M, T) how much less likely it is that a box belongs to a track than that it is new."""
    costs = np.zeros((len(boxes), len(tracks)))
    for number, track in enumerate(tracks):
        x, y, covariance, sides = track.state[0], track.state[1], track.covariance, track.sides
        reach = 5 * math.sqrt(covariance[0, 0] + covariance[1, 1]) + sides[0] + sides[1]
        for row in range(len(boxes)):
            dx, dy = boxes[row, 0] - x, boxes[row, 1] - y
            if dx * dx + dy * dy > reach * reach or not usable[row]:
                continue
            _, _, z, length, width, height, yaw = boxes[row]
            if abs(z - track.z) > height + sides[2] + 0.1 * math.hypot(dx, dy):
                continue
            cost = _cost_of_place(track, dx, dy, 2 * _variance(length, scores[row]))
            cost += 2 * abs(math.log(length * width / (sides[0] * sides[1])))
            cost += math.sin(yaw - track.yaw) ** 2 * abs(math.log(length / width))
            cost += 2 * (labels[row] != track.label)
            cost -= 0.25 * _log_odds(scores[row]) + 0.4 * min(track.hits, 3)
            costs[row, number] = min(cost - _GATE, 0)
    return costs


@kernel
def _cost_of_place(track: Any, dx: float, dy: float, variance: float) -> float:
    cost = kalman.surprise(track.covariance, dx, dy, variance)
    if not track.is_new:
        return cost
    # Most objects stand still, and two weak boxes far apart are seldom one that moves.
    moving, still = cost + 1.0 - 0.4 * min(track.latest_odds, 0), 2 * variance + 0.03
    return min(moving, (dx * dx + dy * dy) / still / 2 + math.log(still))


@kernel
def _update_motion(track: Any, box: np.ndarray, velocity: np.ndarray, score: float) -> None:
    state, covariance, variance = track.state, track.covariance, _variance(box[3], score)
    has_velocity = math.isfinite(velocity[0] + velocity[1])
    track.is_new = not (track.weight or has_velocity)
    if track.weight:
        kalman.observe(state, covariance, kalman.POSITION, box, variance)
    else:
        state[0], state[1], covariance[0, 0], covariance[1, 1] = box[0], box[1], variance, variance
        # Larger things can be faster, and mostly along their heading.
        length = 100.0 if has_velocity else min(max(box[3], box[4], 0.8), 5.0)
        kalman.add_noise(covariance, box[6], (2.5 * length) ** 2, (1.2 * length) ** 2, 0.0)
    if has_velocity:
        deviation = 0.7 + 0.15 * math.hypot(velocity[0], velocity[1])
        kalman.observe(state, covariance, kalman.VELOCITY, velocity, deviation**2)


@kernel
def _update_box(track: Any, box: np.ndarray, score: float) -> None:
    """Running means, in which a sure detection counts for more."""
    if not track.weight:
        track.z, track.yaw = box[2], box[6]
    trust, least = track.unseen * score**1.4, 1 / (track.hits + 1)
    track.z += (box[2] - track.z) * max(1 - math.exp(-trust / _Z_SECONDS), least)
    turn = (box[6] - track.yaw + math.pi / 2) % math.pi - math.pi / 2
    track.yaw += turn * max(1 - math.exp(-trust / _YAW_SECONDS), least)
    vote = math.copysign(score, math.cos(box[6] - track.yaw))
    track.front_lead = min(track.front_lead + vote, 5.0)
    if track.front_lead < 0:
        track.yaw, track.front_lead = track.yaw + math.pi, -track.front_lead
    weight = score**2 + 1e-6
    track.weight = track.weight * math.exp(-track.unseen / _SIZE_SECONDS) + weight
    for side in range(3):
        track.sides[side] += (box[3 + side] - track.sides[side]) * weight / track.weight


@kernel
def _update_evidence(track: Any, score: float, label: int) -> None:
    track.label_lead = min(track.label_lead + (score if label == track.label else -score), 10.0)
    if track.label_lead <= 0:
        track.label, track.label_lead = label, -track.label_lead
    track.latest_odds = _log_odds(score)
    track.odds += track.latest_odds
    track.hits += 1
    track.age += track.unseen
    track.unseen = 0


@kernel
def _score(track: Any) -> float:
    """The mean log-odds of its detections, raised by their number and lowered by each miss."""
    odds = 0.88 * track.odds / track.hits + 0.12 * track.latest_odds - 0.3
    odds += 0.8 * math.log(track.hits) - 1.2 * math.log1p(track.misses / track.hits)
    if track.row < 0:  # most often it has gone, or was never there
        odds = min(odds, 0) - 0.5 - 5 * track.unseen
    return 1 / (1 + math.exp(-odds))
