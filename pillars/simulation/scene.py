"""A flat world of things that keep their velocity, and a vehicle that turns through it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pillars.geometry.poses import make_poses, transform_boxes, yaw_quaternions
from pillars.simulation.shapes import CLUTTER, KINDS

_ATTEMPTS = 20
_EGO_SIZE = (5.0, 2.5, 2.0)
_MOMENTS_A_SECOND = 4  # at which things are kept apart


@dataclass(frozen=True)
class Drive:
    """The vehicle's path: an arc on the ground. At time 0 it is at `start`, facing `heading`."""

    start: tuple[float, float] = (0.0, 0.0)
    heading: float = 0.0
    speed: float = 0.0
    yaw_rate: float = 0.0

    @classmethod
    def random(cls, random: np.random.Generator) -> Self:
        x, y = random.uniform(200, 800, 2)
        yaw_rate = random.choice([-1, 1]) * random.uniform(0.1, 0.3)
        return cls((x, y), random.uniform(-math.pi, math.pi), random.uniform(2, 5), yaw_rate)

    def position(self, time: Any) -> np.ndarray:
        """(...) seconds -> (..., 3)."""
        turned = self.yaw_rate * np.asarray(time)
        chord = self.speed * time * np.sinc(turned / (2 * math.pi))
        direction = self.heading + turned / 2
        x, y = self.start[0] + chord * np.cos(direction), self.start[1] + chord * np.sin(direction)
        return np.stack([x, y, np.zeros_like(x)], -1)

    def yaw(self, time: Any) -> Any:
        return self.heading + self.yaw_rate * np.asarray(time)

    def pose(self, time: Any) -> np.ndarray:
        """(...) seconds -> (..., 4, 4) world_from_vehicle."""
        return make_poses(yaw_quaternions(self.yaw(time)), self.position(time))


@dataclass(frozen=True, eq=False)
class Scene:
    kinds: np.ndarray  # (M,) keys of KINDS
    boxes: np.ndarray  # (M, 7) in the world, at time 0
    velocity: np.ndarray  # (M, 2)
    reflectivity: np.ndarray  # (M,)

    @classmethod
    def random(
        cls,
        random: np.random.Generator,
        counts: Mapping[str, int],
        area: tuple[float, float, float, float],
        drive: Drive,
        duration: float = 0.0,
    ) -> Self:
        """Up to `counts` things and some clutter, none of which meet within `duration` seconds.

        `area` is x, y minimum and maximum as the vehicle sees it halfway through.
        """
        kinds = [kind for kind, count in {**counts, **CLUTTER}.items() for _ in range(count)]
        times = np.linspace(0, duration, 1 + math.ceil(duration * _MOMENTS_A_SECOND))
        tracks, radii = [drive.position(times)[:, :2]], [math.hypot(*_EGO_SIZE[:2]) / 2]
        placed = []
        for name, (boxes, velocity) in zip(
            kinds, _options(random, kinds, area, drive, duration), strict=True
        ):
            paths = boxes[:, None, :2] + velocity[:, None] * times[:, None]
            radius = np.hypot(boxes[:, 3], boxes[:, 4]) / 2
            gaps = np.linalg.norm(paths[:, None] - np.array(tracks), axis=3).min(2)
            for option in np.flatnonzero((gaps > radius[:, None] + radii).all(1))[:1]:
                tracks.append(paths[option])
                radii.append(radius[option])
                placed.append((name, boxes[option], velocity[option]))
        if not placed:
            return cls(np.array([], str), np.zeros((0, 7)), np.zeros((0, 2)), np.zeros(0))
        names, boxes, velocity = map(np.array, zip(*placed, strict=True))
        return cls(names, boxes, velocity, random.uniform(0.1, 0.9, len(names)))

    def boxes_at(self, time: float) -> np.ndarray:
        boxes = self.boxes.copy()
        boxes[:, :2] += self.velocity * time
        return boxes

    def parts_at(self, time: float) -> tuple[np.ndarray, np.ndarray]:
        """The (K, 7) solid boxes that rays can hit, and the (K,) thing that each is part of."""
        shapes = [KINDS[kind].parts for kind in self.kinds]
        owners = np.repeat(np.arange(len(shapes)), [len(shape) for shape in shapes])
        parts = self.boxes_at(time)[owners]
        shares = np.array([part for shape in shapes for part in shape]).reshape(-1, 6)
        along, across, up = (shares[:, :3] * parts[:, 3:6]).T
        cos, sin = np.cos(parts[:, 6]), np.sin(parts[:, 6])
        parts[:, :3] += np.column_stack(
            [along * cos - across * sin, along * sin + across * cos, up]
        )
        parts[:, 3:6] *= shares[:, 3:]
        return parts, owners


def _options(
    random: np.random.Generator,
    kinds: list[str],
    area: tuple[float, float, float, float],
    drive: Drive,
    duration: float,
) -> zip:
    """For each thing, several (7,) boxes at time 0 with their (2,) velocities."""
    facts = np.array([[*KINDS[k].size, KINDS[k].spread, KINDS[k].top_speed] for k in kinds])
    facts = facts.repeat(_ATTEMPTS, 0)
    count = len(facts)
    size = facts[:, :3] * (1 + facts[:, 3:4] * random.uniform(-1, 1, (count, 3)))
    xy = random.uniform(area[:2], area[2:], (count, 2))
    yaw = random.uniform(-math.pi, math.pi, count)
    boxes = transform_boxes(
        np.column_stack([xy, size[:, 2] / 2, size, yaw]), drive.pose(duration / 2)
    )
    moving = (random.random(len(kinds)) < 0.7).repeat(_ATTEMPTS)
    speed = facts[:, 4] * random.uniform(0.3, 1, count) * moving
    velocity = speed[:, None] * np.column_stack([np.cos(boxes[:, 6]), np.sin(boxes[:, 6])])
    boxes[:, :2] -= velocity * duration / 2
    return zip(boxes.reshape(-1, _ATTEMPTS, 7), velocity.reshape(-1, _ATTEMPTS, 2), strict=True)
