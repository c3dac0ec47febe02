"""The live tracks, and one frame's step: predict, match, update, start and end.

Every noise follows from a box's size and from the time that has passed, never from its class or
from the frame rate.
"""

import math
from typing import Any, NamedTuple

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
        ("z", "f8"),
        ("sides", "f8", 3),
        ("weight", "f8"),  # of the detections in the size
        ("yaw", "f8"),
        ("front_lead", "f8"),  # of the votes for that yaw over those for its opposite
        ("odds", "f8"),  # this and the next two are sums that fade with time
        ("hits", "f8"),
        ("misses", "f8"),
        ("latest_odds", "f8"),
        ("best_odds", "f8"),
        ("jitter", "f8"),
        ("age", "f8"),  # seconds from its first detection to its last
        ("unseen", "f8"),  # seconds since its last
        ("score", "f8"),
    ],
    align=True,
)


class Model(NamedTuple):
    noise: float = 0.045
    noise_per_metre: float = 0.015
    noise_doubt: float = 1.0
    velocity_noise: float = 0.7
    along: float = 0.5
    across: float = 0.4
    agility_power: float = 0.7
    speed_along: float = 2.5
    speed_across: float = 1.0
    gate: float = 6.5
    tail: float = 2.7
    size_cost: float = 2.0
    yaw_cost: float = 1.0
    class_cost: float = 2.0
    sure_box: float = 0.3
    sure_track: float = 2.2
    z_seconds: float = 0.16
    yaw_seconds: float = 0.1
    size_seconds: float = 5.0
    memory: float = 0.6
    prior: float = 0.0
    per_hit: float = 0.7
    per_miss: float = 1.0
    latest: float = 0.12
    unseen_cost: float = 0.3
    unseen_rate: float = 12.0
    patience: float = 2.0
    young: float = 0.37
    twins: float = 0.35
    moving: float = 1.0
    still_noise: float = 0.2
    weak_start: float = 0.5
    best: float = 0.2
    jitter: float = 1.0
    size_power: float = 1.0
    trust_power: float = 1.0
    first_cost: float = 0.2


@kernel
def advance(
    tracks: Any,
    boxes: np.ndarray,
    velocity: np.ndarray,
    scores: np.ndarray,
    labels: np.ndarray,
    order: np.ndarray,
    seconds: float,
    m: Model,
) -> Any:
    """The tracks `seconds` later. The (M, 7) boxes and (M, 2) velocity, NaN if unknown, are in the
    world's frame, and `order` lists them by falling score."""
    for track in tracks:
        _predict(track, seconds, m)
    # Most heads can give one object a box in each of two classes.
    distinct = greedy_nms(boxes, order, m.twins, False)
    rows = cheapest_matching(_costs(tracks, boxes, scores, labels, distinct, m))
    after, count = np.zeros(len(tracks) + len(boxes), TRACK), 0
    for number in range(len(tracks)):
        track, row = tracks[number], rows[number]
        if row < 0 and track.unseen > min(m.young + 2 * track.age, m.patience):
            continue
        after[count] = track
        after[count].row = row
        count += 1
        if row >= 0:
            distinct[row] = False
    for row in order:
        if distinct[row]:
            after[count].row = row
            count += 1
    for number in range(count):
        track = after[number]
        row = track.row
        if row < 0:
            track.misses += 1
        else:
            _update_motion(track, boxes[row], velocity[row], scores[row], m)
            _update_box(track, boxes[row], scores[row], m)
            _update_evidence(track, scores[row], labels[row])
        track.score = _score(track, m)
    return after[:count]


@kernel
def log_odds(score: float) -> float:
    score = min(max(score, 0.01), 0.999)
    return math.log(score / (1 - score))


@kernel
def position_variance(length: float, score: float, m: Model) -> float:
    return ((m.noise + m.noise_per_metre * length) * (1 + m.noise_doubt * (1 - score))) ** 2


@kernel
def _predict(track: Any, seconds: float, m: Model) -> None:
    kalman.predict(track.state, track.covariance, seconds)
    agility = min(max(track.sides[0], track.sides[1]), 5.0) ** (2 * m.agility_power) * seconds
    along, across = m.along**2 * agility, m.across**2 * agility
    kalman.add_noise(track.covariance, track.yaw, along, across, seconds)
    track.unseen += seconds
    fading = math.exp(-seconds / m.memory)
    track.odds *= fading
    track.hits *= fading
    track.jitter *= fading
    track.misses *= fading


@kernel
def _costs(
    tracks: Any,
    boxes: np.ndarray,
    scores: np.ndarray,
    labels: np.ndarray,
    distinct: np.ndarray,
    m: Model,
) -> np.ndarray:
    """(M, T) how much less likely it is that a box belongs to a track than that it is new."""
    costs = np.zeros((len(boxes), len(tracks)))
    for number, track in enumerate(tracks):
        x, y, covariance = track.state[0], track.state[1], track.covariance
        reach = 5 * math.sqrt(covariance[0, 0] + covariance[1, 1]) + track.sides[0] + track.sides[1]
        for row in range(len(boxes)):
            dx, dy = boxes[row, 0] - x, boxes[row, 1] - y
            if dx * dx + dy * dy > reach * reach or not distinct[row]:
                continue
            _, _, z, length, width, height, yaw = boxes[row]
            if abs(z - track.z) > height + track.sides[2] + 0.1 * math.hypot(dx, dy):
                continue
            variance = m.tail * position_variance(length, scores[row], m)
            cost = kalman.surprise(covariance, dx, dy, variance) + (m.moving - m.weak_start * min(track.latest_odds, 0)) * (track.age == 0)
            if track.age == 0:  # most objects stand still
                still = 2 * variance + m.still_noise**2
                cost = min(cost, (dx * dx + dy * dy) / still / 2 + math.log(still))
            cost -= m.gate
            cost += m.size_cost * abs(math.log(length * width / (track.sides[0] * track.sides[1])))
            cost += m.yaw_cost * math.sin(yaw - track.yaw) ** 2 * abs(math.log(length / width))
            cost += m.class_cost * (labels[row] != track.label)
            cost -= m.sure_box * log_odds(scores[row]) + m.sure_track * min(track.hits, 3) / 3
            costs[row, number] = min(cost, 0)
    return costs


@kernel
def _update_motion(
    track: Any, box: np.ndarray, velocity: np.ndarray, score: float, m: Model
) -> None:
    state, covariance, variance = track.state, track.covariance, position_variance(box[3], score, m)
    if track.weight:
        kalman.observe(state, covariance, kalman.POSITION, box, variance)
    else:
        state[0], state[1], covariance[0, 0], covariance[1, 1] = box[0], box[1], variance, variance
        length = min(max(box[3], box[4], 0.8), 5.0)
        along, across = (m.speed_along * length) ** 2, (m.speed_across * length) ** 2
        kalman.add_noise(covariance, box[6], along, across, 0.0)
    if math.isfinite(velocity[0] + velocity[1]):
        deviation = m.velocity_noise + 0.15 * math.hypot(velocity[0], velocity[1])
        kalman.observe(state, covariance, kalman.VELOCITY, velocity, deviation**2)


@kernel
def _update_box(track: Any, box: np.ndarray, score: float, m: Model) -> None:
    """Height and heading follow the detections closely, and the size slowly."""
    if not track.weight:
        track.z, track.yaw, track.best_odds = box[2], box[6], -9.0
    turn = (box[6] - track.yaw + math.pi / 2) % math.pi - math.pi / 2
    if track.weight:
        track.jitter += abs(turn) * abs(math.log(box[3] / box[4])) + abs(box[2] - track.z) / box[5]
    trust = track.unseen * score**m.trust_power
    mean = 1 / (track.hits + 1)
    track.z += (box[2] - track.z) * max(1 - math.exp(-trust / m.z_seconds), mean)
    track.yaw += turn * max(1 - math.exp(-trust / m.yaw_seconds), mean)
    vote = math.copysign(score, math.cos(box[6] - track.yaw))
    track.front_lead = min(track.front_lead + vote, 5.0)
    if track.front_lead < 0:
        track.yaw, track.front_lead = track.yaw + math.pi, -track.front_lead
    track.weight = (
        track.weight * math.exp(-track.unseen / m.size_seconds) + score**m.size_power + 1e-6
    )
    for side in range(3):
        track.sides[side] += (
            (box[3 + side] - track.sides[side]) * (score**m.size_power + 1e-6) / track.weight
        )


@kernel
def _update_evidence(track: Any, score: float, label: int) -> None:
    track.label_lead = min(track.label_lead + (score if label == track.label else -score), 10.0)
    if track.label_lead <= 0:
        track.label, track.label_lead = label, -track.label_lead
    track.latest_odds = log_odds(score)
    track.odds += track.latest_odds
    track.best_odds = max(track.best_odds, track.latest_odds)
    track.hits += 1
    track.age += track.unseen
    track.unseen = 0


@kernel
def _score(track: Any, m: Model) -> float:
    """The mean log-odds of its detections, raised by their number and lowered by each miss."""
    odds = m.prior + (1 - m.latest) * track.odds / track.hits + m.latest * track.latest_odds
    odds += (
        m.best * (track.best_odds - track.odds / track.hits)
        - m.jitter * track.jitter / track.hits
        - m.first_cost * (track.age == 0)
    )
    odds += m.per_hit * math.log(track.hits) - m.per_miss * math.log1p(track.misses / track.hits)
    odds -= m.unseen_cost * (track.row < 0) + m.unseen_rate * track.unseen
    return 1 / (1 + math.exp(-odds))
