"""Per-box noise."""

import math
from dataclasses import dataclass

import numpy as np

from pillars.geometry import points_in_boxes, wrap_angle
from pillars.geometry.kernels import footprint_ious
from pillars.structures import OTHER, Frame

from .base import Augmentation, Moment
from .scene import copied, turn


@dataclass
class JitterBoxes(Augmentation):
    """Turns each box with its points by up to `limit` radians, and shifts it by a normal draw of
    `deviation` metres. A box stays put if all its `attempts` hit another."""

    limit: float = math.pi / 20
    deviation: float = 0.25
    attempts: int = 20

    def __call__(self, frame: Frame, moment: Moment) -> Frame:
        frame = copied(frame)
        points, boxes = frame.points, frame.objects.boxes
        inside = points_in_boxes(points, boxes)
        free = np.ones(len(points), bool)  # a point in two boxes moves with the first
        for row in np.flatnonzero(frame.objects.labels != OTHER):
            options = np.tile(boxes[row], (self.attempts, 1))
            options[:, :3] += moment.random.normal(0, self.deviation, (self.attempts, 3))
            angles = moment.random.uniform(-self.limit, self.limit, self.attempts)
            options[:, 6] = wrap_angle(options[:, 6] + angles)
            clear = np.flatnonzero(~footprint_ious(options, np.delete(boxes, row, 0)).any(1))
            if not len(clear):
                continue
            own = np.flatnonzero(inside[row] & free)
            local = points[own, :3] - boxes[row, :3]
            turn(local, angles[clear[0]])
            turn(frame.objects.velocity[row : row + 1], angles[clear[0]])
            boxes[row] = options[clear[0]]
            points[own, :3], free[own] = local + boxes[row, :3], False
        return frame
