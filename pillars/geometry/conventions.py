"""Other ways to write a box, and telling from the points that labels follow one of them."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from pillars.geometry import points_in_boxes

CONVENTIONS = {
    "hwl": "the sizes are height, width, length",
    "lwh": "the sizes are length, width, height",
    "degrees": "yaw is in degrees",
    "radians": "yaw is in radians, and was read as degrees",
    "quarter_turn": "yaw is off by a quarter turn",
    "clockwise": "yaw is mirrored: it runs clockwise",
    "wlh": "length and width are swapped",
    "bottom": "z is the bottom of the box, not its centre",
    "top": "z is the top of the box, not its centre",
}
"""In the order in which they are undone. `quarter_turn` with `clockwise` is KITTI's rotation_y."""

# A quarter turn encloses the same points as swapped sides. Only the sizes tell them apart.
_CHOICES = [
    (None, "degrees", "radians"),
    (None, "clockwise"),
    (None, "wlh"),
    (None, "bottom", "top"),
]
_CANDIDATES = [tuple(filter(None, names)) for names in itertools.product(*_CHOICES)]
_SIZE_ORDERS = [("hwl",), ("hwl", "bottom")]
# Faults that move boxes away from their objects altogether; the files themselves must change.
_MISPLACEMENTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "the labels' y axis is mirrored": lambda b: b * [1, -1, 1, 1, 1, 1, -1],
    "the labels' x axis is mirrored": lambda b: b * [-1, 1, 1, 1, 1, 1, -1],
    "the labels' x and y are swapped": lambda b: b[:, [1, 0, 2, 4, 3, 5, 6]] * [*[1] * 6, -1],
    "the labels are in centimetres": lambda b: b * [*[0.01] * 6, 1],
    "the labels are in millimetres": lambda b: b * [*[0.001] * 6, 1],
}
_MOST_BOXES = 60  # of a frame
_OBLONG = math.log(1.5)
_CLEARANCE = 0.15  # of a box's height: points nearer the ground fall in any box, and do not count
_FAR_MORE, _SPARE_POINTS = 1.3, 3  # a count is far above another from 1.3 times it, plus 3


def converted(boxes: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """(M, 7) boxes written in the named conventions -> ordinary ones."""
    x, y, z, length, width, height, yaw = boxes.T
    if "hwl" in names:
        length, height = height, length
    unit = math.radians(1) ** (("degrees" in names) - ("radians" in names))
    yaw = (yaw * unit + math.pi / 2 * ("quarter_turn" in names)) * (-1) ** ("clockwise" in names)
    z = z + height / 2 * (("bottom" in names) - ("top" in names))
    sides = (width, length) if "wlh" in names else (length, width)
    return np.column_stack([x, y, z, *sides, height, yaw])


@dataclass(frozen=True)
class Verdict:
    """Another reading of the labels that encloses far more points."""

    names: tuple[str, ...]  # of conventions, or the description of a misplacement
    boxes: int  # that were tried
    better: int  # boxes that hold far more points in the other reading
    worse: int
    gain: float  # all the points in boxes, against those as read

    def apply(self, boxes: np.ndarray) -> np.ndarray:
        return _reread(boxes, self.names)

    def message(self, current: Sequence[str] | None = None) -> str:
        """`current` is dataset.convention, if the dataset has that setting."""
        fault = " and ".join(CONVENTIONS.get(name, name) for name in self.names)
        remedy = "Mend the label files."
        if current is not None and (names := _after(current, self.names)) is not None:
            remedy = f"Set dataset.convention=[{','.join(names)}]"
        return (
            f"The boxes seem to follow another convention: {fault}. Read that way, {self.better} of"
            f" {self.boxes} boxes hold far more points and {self.worse} far fewer, with"
            f" {self.gain:.2f} times the points in all. {remedy}"
        )


def better_convention(frames: Iterable[tuple[np.ndarray, np.ndarray]]) -> Verdict | None:
    """Each frame is (N, 3+) points and (M, 7) boxes. A few dozen boxes are enough.

    Boxes vote one by one: along a road, a mirrored yaw moves only the few that stand at an angle.
    """
    readings = [*_CANDIDATES, *_SIZE_ORDERS, *((name,) for name in _MISPLACEMENTS)]
    tallies = [(_counts(p, b[:_MOST_BOXES], readings), b[:_MOST_BOXES]) for p, b in frames]
    if not tallies:
        return None
    table, boxes = (np.concatenate(part) for part in zip(*tallies, strict=True))
    counts = dict(zip(readings, table.T, strict=True))
    shares = dict(zip(readings, (table / table.max(1, keepdims=True).clip(1)).sum(0), strict=True))
    # Keep a combination only if it beats each of its subsets.
    sound = [
        names
        for names in readings[1:]
        if all(
            fewer not in counts or _wins(counts[names], counts[fewer])
            for size in range(len(names))
            for fewer in itertools.combinations(names, size)
        )
    ]
    if not sound:
        return None
    best = max(sound, key=shares.__getitem__)
    new, old = counts[best], counts[()]
    moved = boxes[_far_more(new, old)]
    if "wlh" in best and np.median(moved[:, 3] / moved[:, 4]) > 1:
        best = tuple("quarter_turn" if name == "wlh" else name for name in best)
    worse, gain = int(_far_more(old, new).sum()), float(new.sum() / max(old.sum(), 1))
    return Verdict(best, len(boxes), len(moved), worse, gain)


def best_reading(
    frames: Iterable[tuple[np.ndarray, np.ndarray]], readings: Sequence[tuple[str, ...]]
) -> tuple[str, ...] | None:
    """The one of some conventions in which the frames' boxes hold clearly the most points."""
    tables = [_counts(points, boxes[:_MOST_BOXES], readings) for points, boxes in frames]
    counts = np.concatenate([np.zeros((0, len(readings)), int), *tables]).T
    for number, own in enumerate(counts):
        others = np.delete(counts, number, 0)
        if all(_far_more(own, other).sum() > 3 * _far_more(other, own).sum() for other in others):
            return readings[number]
    return None


def is_sideways(boxes: np.ndarray) -> bool:
    """Whether most of the (M, 7) boxes that are not square are wider than long."""
    ratios = np.log(boxes[:, 4] / boxes[:, 3])
    return bool((ratios > _OBLONG).sum() > max(3 * (ratios < -_OBLONG).sum(), len(boxes) / 4))


def _reread(boxes: np.ndarray, names: Sequence[str]) -> np.ndarray:
    misplaced = names and names[0] in _MISPLACEMENTS
    return _MISPLACEMENTS[names[0]](boxes) if misplaced else converted(boxes, names)


def _counts(
    points: np.ndarray, boxes: np.ndarray, readings: Sequence[tuple[str, ...]]
) -> np.ndarray:
    """-> (M, readings) the points above the ground in each box."""
    xyz = np.ascontiguousarray(points[:, :3], np.float32)
    versions = np.stack([_reread(boxes.astype(float), names) for names in readings], 1)
    counts = np.zeros(versions.shape[:2], int)
    xs, ys = xyz[:, 0].copy(), xyz[:, 1].copy()
    # The conventions leave a box where it stands, so they share one search for its neighbourhood.
    shared = len(_CANDIDATES) if readings[: len(_CANDIDATES)] == _CANDIDATES else 1
    places = [slice(shared), *(slice(n, n + 1) for n in range(shared, len(readings)))]
    for row, place in itertools.product(range(len(boxes)), places):
        tried = versions[row, place]
        x, y, _, length, width, height, _ = tried[0].tolist()
        reach = 0.75 * math.hypot(length, width)
        strip = np.flatnonzero(abs(xs - x) < reach)
        if len(near := xyz[strip[abs(ys[strip] - y) < reach]]):
            ground = np.partition(near[:, 2], len(near) // 20)[len(near) // 20]
            above = near[near[:, 2] > ground + _CLEARANCE * height]
            counts[row, place] = points_in_boxes(above, tried).sum(1)
    return counts


def _far_more(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    return new >= _FAR_MORE * old + _SPARE_POINTS


def _wins(new: np.ndarray, old: np.ndarray) -> bool:
    better, worse = _far_more(new, old).sum(), _far_more(old, new).sum()
    # A few boxes among many gain by chance, as a wrong turn takes in a neighbour or a wall.
    least = 2 if len(new) <= 6 else max(4, 0.04 * len(new))
    return bool(better >= 3 * worse + least)


def _after(current: Sequence[str], more: Sequence[str]) -> list[str] | None:
    """The one setting that does `current` and then `more`, if there is one."""
    if not set(more) <= CONVENTIONS.keys():
        return None
    probe = np.array([[0, 0, 0, 4, 2, 1.5, 0.3]])
    wanted = converted(converted(probe, current), more)
    for size in range(len(CONVENTIONS)):
        for names in itertools.combinations(CONVENTIONS, size):
            if np.allclose(converted(probe, names), wanted):
                return list(names)
    return None
