"""Changes to a whole scene. The road plane does not follow them, so paste objects first."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pillars.errors import InputError, require_choice
from pillars.geometry import wrap_angle
from pillars.geometry.boxes import mirror_boxes
from pillars.structures import Frame

from .base import Augmentation, Moment


@dataclass
class Flip(Augmentation):
    """Negates each of the `axes`, x or y, half of the time."""

    axes: Sequence[str] = ("y",)

    def __post_init__(self) -> None:
        for axis in self.axes:
            require_choice("augmentation.flip.axes", axis, ("x", "y"))

    def __call__(self, frame: Frame, moment: Moment) -> Frame:
        frame = copied(frame)
        for axis in map("xy".index, self.axes):
            if moment.random.random() < 0.5:
                frame.points[:, axis] *= -1
                frame.objects.velocity[:, axis] *= -1
                mirror_boxes(frame.objects.boxes, axis)
        return frame


@dataclass
class Rotate(Augmentation):
    """About the sensor, by up to `limit` radians either way."""

    limit: float = math.pi / 4

    def __call__(self, frame: Frame, moment: Moment) -> Frame:
        frame, angle = copied(frame), moment.random.uniform(-self.limit, self.limit)
        boxes = frame.objects.boxes
        for rows in (frame.points, boxes, frame.objects.velocity):
            turn(rows, angle)
        boxes[:, 6] = wrap_angle(boxes[:, 6] + angle)
        return frame


@dataclass
class Scale(Augmentation):
    low: float = 0.95
    high: float = 1.05

    def __post_init__(self) -> None:
        if not 0 < self.low <= self.high:
            raise InputError("augmentation.scale needs 0 < low <= high.")

    def __call__(self, frame: Frame, moment: Moment) -> Frame:
        frame, factor = copied(frame), moment.random.uniform(self.low, self.high)
        for lengths in (*frame.points.T[:3], frame.objects.boxes[:, :6], frame.objects.velocity):
            lengths *= factor
        return frame


@dataclass
class Translate(Augmentation):
    """By a normal draw along each axis, with a standard deviation in metres."""

    deviation: float = 0.2

    def __call__(self, frame: Frame, moment: Moment) -> Frame:
        frame = copied(frame)
        for axis, shift in enumerate(moment.random.normal(0, self.deviation, 3).tolist()):
            frame.points[:, axis] += shift
            frame.objects.boxes[:, axis] += shift
        return frame


@dataclass
class Slope(Augmentation):
    """Raises the scene by a random plane, as another road would. Boxes stay upright.

    slope, lift: the standard deviations of its gradient, and of its height in metres at the sensor.
    """

    slope: float = 0.01
    lift: float = 0.1

    def __call__(self, frame: Frame, moment: Moment) -> Frame:
        frame = copied(frame)
        along, across, lift = moment.random.normal(0, [self.slope, self.slope, self.lift]).tolist()
        for rows in (frame.points, frame.objects.boxes):
            rows[:, 2] += along * rows[:, 0] + across * rows[:, 1] + lift
        return frame


class ShufflePoints(Augmentation):
    """Matters only to an encoder that keeps the first points to arrive."""

    def __call__(self, frame: Frame, moment: Moment) -> Frame:
        return replace(
            frame, points=frame.points.take(moment.random.permutation(len(frame.points)), 0)
        )


def copied(frame: Frame) -> Frame:
    objects = frame.objects.take(np.arange(len(frame.objects)))
    return replace(frame, points=frame.points.copy(), objects=objects)


def turn(rows: np.ndarray, angle: float) -> None:
    """Rotate the first two columns about the origin, in place."""
    x, y, cos, sin = rows[:, 0].copy(), rows[:, 1].copy(), math.cos(angle), math.sin(angle)
    rows[:, 0], rows[:, 1] = x * cos - y * sin, x * sin + y * cos
