"""Ground-truth sampling: objects from other frames."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pillars.geometry import points_in_boxes
from pillars.geometry.ground import ground_under
from pillars.geometry.kernels import footprint_ious
from pillars.reader import Reader
from pillars.structures import Frame, Objects

from .base import Augmentation, Moment
from .database import ObjectDatabase
from .variation import Variation

_STEEPEST = 0.1  # the change in the ground's slope between two frames
_RARITY = 0.7  # under 1, since each further view of an object still teaches something


@dataclass
class PasteObjects(Augmentation):
    """Draws each class's `paste` count of objects, and keeps those that hit nothing.

    top_up: the count includes the frame's own objects, rather than adding to them.
    clear_scene: remove the scene's points inside pasted boxes.
    on_ground: move objects onto the frame's road plane, if it has one.
    local_ground: without a plane, move them onto the ground that the points around them show.
    stop_last_epochs: paste nothing in this many final epochs.
    vary: the settings of a `Variation`. Without, objects are pasted where and as they stood.
    favour_rare: draw an object less often the more frames show it. Boxes of exactly one size are
        taken to be one object, as the labels of a drive have it.
    intensity_spread: multiply each object's intensity by e to a normal draw of this deviation.
    """

    min_points: int = 5
    top_up: bool = True
    clear_scene: bool = True
    on_ground: bool = True
    stop_last_epochs: int = 0
    local_ground: bool = False
    vary: Mapping[str, Any] | None = None
    favour_rare: bool = False
    intensity_spread: float = 0.0

    def __post_init__(self) -> None:
        self.variation = Variation(**self.vary) if self.vary else None

    def prepare(self, reader: Reader, key: str) -> None:
        self.counts = [kind.paste for kind in reader.split.task.classes]
        if any(self.counts):
            self.database = ObjectDatabase(reader, key, self.min_points)
            if self.favour_rare:
                self.shares = [_shares(self.database, label) for label in range(len(self.counts))]
        fields = reader.split.task.points.fields
        self.intensity = [n for n, name in enumerate(fields) if name == "intensity"]

    def __call__(self, frame: Frame, moment: Moment) -> Frame:
        if moment.epoch >= moment.epochs - self.stop_last_epochs or not any(self.counts):
            return frame
        numbers = self._draw(frame.objects, moment.random)
        stored = self.database.objects(numbers)
        varied, maps = self.variation(stored, moment.random) if self.variation else (stored, None)
        rows = np.flatnonzero(_clear_of_all(varied.boxes, frame.objects.boxes))
        pasted, clouds = varied.take(rows), []
        for row, box, lift in zip(
            rows, pasted.boxes, self._lifts(frame, pasted.boxes), strict=True
        ):
            clouds.append(cloud := self.database.points(numbers[row]))
            if maps is not None:
                cloud[:, :3] = (cloud[:, :3] - stored.boxes[row, :3]) @ maps[row].T + box[:3]
            box[2] += lift
            cloud[:, 2] += lift
            if self.intensity_spread:
                cloud[:, self.intensity] *= moment.random.lognormal(0, self.intensity_spread)
        scene = frame.points
        if self.clear_scene:
            scene = scene.compress(~points_in_boxes(scene, pasted.boxes).any(0), 0)
        objects = Objects.join([frame.objects, pasted])
        return replace(frame, points=np.concatenate([*clouds, scene]), objects=objects)

    def _lifts(self, frame: Frame, boxes: np.ndarray) -> np.ndarray:
        """(K,) metres. A box with no ground in sight stays at its height."""
        bottoms = boxes[:, 2] - boxes[:, 5] / 2
        if self.on_ground and frame.ground is not None:
            a, b, c, d = frame.ground
            return -(a * boxes[:, 0] + b * boxes[:, 1] + d) / c - bottoms
        if not (self.on_ground and self.local_ground):
            return np.zeros(len(boxes))
        lifts = ground_under(frame.points, boxes) - bottoms
        # Anything further off is a roof or a tree whose foot is hidden.
        plausible = boxes[:, 5] / 2 + _STEEPEST * np.hypot(boxes[:, 0], boxes[:, 1])
        return np.where(abs(lifts) <= plausible, lifts, 0)

    def _draw(self, present: Objects, random: np.random.Generator) -> np.ndarray:
        drawn = []
        for label, count in enumerate(self.counts):
            stock = self.database.of_class(label)
            wanted = count - self.top_up * int((present.labels == label).sum())
            wanted = np.clip(wanted, 0, len(stock))
            if self.favour_rare:
                drawn.append(stock[np.searchsorted(self.shares[label], random.random(wanted))])
            else:
                drawn.append(stock[random.choice(len(stock), wanted, replace=False)])
        return np.concatenate(drawn)


def _shares(database: ObjectDatabase, label: int) -> np.ndarray:
    """The rising sums of the chances of a class's boxes, which end at 1."""
    sizes = database.objects(database.of_class(label)).boxes[:, 3:6]
    _, owners, views = np.unique(sizes, axis=0, return_inverse=True, return_counts=True)
    sums = np.cumsum(views[owners] ** -_RARITY)
    return sums / sums[-1:]


def _clear_of_all(candidates: np.ndarray, present: np.ndarray) -> np.ndarray:
    """(K,) which candidates hit neither a present box nor an earlier candidate that was kept."""
    kept = footprint_ious(candidates, present).sum(1) == 0
    among = footprint_ious(candidates, candidates) > 0
    for row in range(len(candidates)):
        if kept[row]:
            kept[row + 1 :] &= ~among[row, row + 1 :]
    return kept
