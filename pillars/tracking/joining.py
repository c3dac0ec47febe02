"""Joining the pieces of a track that an occlusion broke."""

from collections.abc import Callable, Sequence

import numpy as np

from pillars.tracking.smoothing import Sightings

_PARKED_GAP, _MOVING_GAP = 10.0, 3.0  # seconds
_NOISE, _DRIFT = 0.45, 0.8  # metres of a detection; and m/s in a second, for an object 1 m long
_STILL, _SAME_PLACE = 0.15, 0.18  # lengths
_GATE = 1.7
_END_SECONDS = 1.0  # over which the velocity at a piece's end is measured
_UNKNOWN_SPEED = 2.0  # lengths a second

_END = np.dtype(
    [
        ("time", "f8"),
        ("xy", "f8", 2),
        ("velocity", "f8", 2),
        ("variance", "f8"),
        ("length", "f8"),
        ("area", "f8"),
        ("label", "i8"),
        ("is_still", "?"),
    ]
)


def joined(pieces: Sequence[Sightings]) -> list[Sightings]:
    """The pieces are in the order of their starts. Those of parked objects are joined first, since
    a row of them can look like one that moves."""
    return _linked(_linked(pieces, _parked_costs, _PARKED_GAP), _moving_costs, _MOVING_GAP)


def _linked(
    pieces: Sequence[Sightings], costs_of: Callable[..., np.ndarray], seconds: float
) -> list[Sightings]:
    """Each piece gets the cheapest that starts within `seconds` of its end, at a cost below 0."""
    starts, ends = (np.array([_end(each, last) for each in pieces], _END) for last in (False, True))
    firsts, stops = (starts["time"].searchsorted(ends["time"] + t, "right") for t in (0, seconds))
    links = []
    for number, later in enumerate(map(slice, firsts, stops)):
        costs = costs_of(ends[number], starts[later])
        links += [(costs[n], number, later.start + n) for n in np.flatnonzero(costs < 0)]
    following: dict[int, int] = {}
    taken: set[int] = set()
    for _, earlier, next_one in sorted(links):
        if earlier not in following and next_one not in taken:
            following[earlier] = next_one
            taken.add(next_one)
    chains = [[number] for number in range(len(pieces)) if number not in taken]
    for chain in chains:
        while chain[-1] in following:
            chain.append(following[chain[-1]])
    return [Sightings.join([pieces[n] for n in c]) if c[1:] else pieces[c[0]] for c in chains]


def _end(piece: Sightings, last: bool) -> tuple:
    """An `_END`, from a line through the piece's first or last detections."""
    time, (length, width) = piece.times[-1 if last else 0], piece.boxes[:, 3:5].mean(0)
    weights = piece.scores + 1e-3
    place = weights @ piece.boxes[:, :2] / weights.sum()
    stray = weights @ np.hypot(*(piece.boxes[:, :2] - place).T) / weights.sum()
    near = np.abs(piece.times - time) <= _END_SECONDS
    times, xy = piece.times[near] - time, piece.boxes[near, :2]
    offsets, middle = times - times.mean(), xy.mean(0)
    precision = offsets @ offsets / _NOISE**2 + 1 / (_UNKNOWN_SPEED * length) ** 2
    velocity = offsets @ (xy - middle) / _NOISE**2 / precision
    is_still = stray < _STILL * length
    xy = place if is_still else middle - velocity * times.mean()
    return time, xy, velocity, 1 / precision, length, np.log(length * width), piece.label, is_still


def _parked_costs(end: np.void, starts: np.ndarray) -> np.ndarray:
    """The earliest piece that stands in the same place is the cheapest."""
    is_near = np.hypot(*(starts["xy"] - end["xy"]).T) < _SAME_PLACE * end["length"]
    is_alike = np.abs(starts["area"] - end["area"]) < 0.7
    return (is_near & is_alike & starts["is_still"] & end["is_still"]) / (
        end["time"] - starts["time"]
    )


def _moving_costs(end: np.void, starts: np.ndarray) -> np.ndarray:
    """By the likelihood that each start continues from the end."""
    gaps, own, other = starts["time"] - end["time"], end["variance"], starts["variance"]
    share = (own / (own + other))[:, None]
    velocity = (1 - share) * end["velocity"] + share * starts["velocity"]
    drift = _DRIFT**2 * min(end["length"], 5) * gaps
    variance = 2 * _NOISE**2 + (own * other / (own + other) + drift / 3) * gaps**2
    missed = np.square(starts["xy"] - end["xy"] - velocity * gaps[:, None]).sum(1) / variance
    turned = np.square(starts["velocity"] - end["velocity"]).sum(1) / (own + other + 4 * drift)
    # A piece of one or two detections says little, and could join almost anything.
    vague = np.log1p(own) + np.log1p(other)
    unlike = 2 * np.abs(starts["area"] - end["area"]) + 2 * (starts["label"] != end["label"])
    unlike += starts["is_still"] | end["is_still"]
    # Two that move alike, and fast, are seldom two objects.
    shared = np.log1p(np.square(velocity).sum(1) / (own + other + drift))
    return (missed + turned + vague - shared) / 2 + np.log(variance) + unlike - _GATE
