"""Changes to each pasted object, so that a few labelled ones stand for many."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pillars.errors import InputError, require_choice
from pillars.geometry.poses import rotation_matrices, yaw_quaternions
from pillars.structures import Objects


@dataclass(frozen=True)
class Variation:
    """Flips and turns are about the sensor, so an object still shows the sides that face it.

    flip: the axes, x or y, that are each negated half of the time.
    turn: radians either way.
    resize: the share by which each side may grow or shrink. The bottom stays where it is.
    """

    flip: Sequence[str] = ()
    turn: float = 0.0
    resize: float = 0.0

    def __post_init__(self) -> None:
        for axis in self.flip:
            require_choice("augmentation.paste.vary.flip", axis, ("x", "y"))
        if not (self.turn >= 0 and 0 <= self.resize < 1):
            raise InputError("augmentation.paste.vary needs turn >= 0 and 0 <= resize < 1.")

    def __call__(self, objects: Objects, random: np.random.Generator) -> tuple[Objects, np.ndarray]:
        """-> the changed objects, and the (K, 3, 3) maps of points about their centres."""
        count, boxes = len(objects), objects.boxes.copy()
        flipped = (random.random((count, 1, 3)) < 0.5) & np.isin(list("xyz"), self.flip)
        moves = _turns(random.uniform(-self.turn, self.turn, count)) * np.where(flipped, -1, 1)
        factors = 1 + random.uniform(-self.resize, self.resize, (count, 3))
        own_axes = _turns(boxes[:, 6])
        new_axes = moves @ own_axes
        boxes[:, :3] = np.einsum("kij,kj->ki", moves, boxes[:, :3])
        boxes[:, 2] += boxes[:, 5] * (factors[:, 2] - 1) / 2
        boxes[:, 3:6] *= factors
        boxes[:, 6] = np.arctan2(new_axes[:, 1, 0], new_axes[:, 0, 0])
        velocity = np.einsum("kij,kj->ki", moves[:, :2, :2], objects.velocity).astype(np.float32)
        maps = (new_axes * factors[:, None]) @ own_axes.swapaxes(1, 2)
        return replace(objects, boxes=boxes, velocity=velocity), maps


def _turns(yaws: np.ndarray) -> np.ndarray:
    return rotation_matrices(yaw_quaternions(yaws.astype(float)))
