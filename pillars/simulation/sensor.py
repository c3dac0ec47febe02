"""A spinning LiDAR."""

import math
from dataclasses import dataclass

import numpy as np

from pillars.cpu.kernel import kernel
from pillars.simulation.scene import Scene

GROUND = -1
_RANGE_NOISE, _INTENSITY_NOISE, _DROPOUT, _GROUND_REFLECTIVITY = 0.015, 0.04, 0.02, 0.2


@dataclass(frozen=True, eq=False)
class Sweep:
    """A range image, with what each ray hit."""

    directions: np.ndarray  # (H, W, 3) in the sensor's frame
    distance: np.ndarray  # (H, W) metres, 0 for no return
    intensity: np.ndarray  # (H, W) from 0 to 1
    struck: np.ndarray  # (H, W) the thing's index in the scene, or GROUND
    visibility: np.ndarray  # (M,) the share of each thing's rays that nothing else stopped

    def points(self) -> np.ndarray:
        """(N, 4) x, y, z and intensity in the sensor's frame."""
        xyzi = np.dstack([self.directions * self.distance[..., None], self.intensity])
        return xyzi.reshape(-1, 4).compress(self.distance.ravel() > 0, 0).astype(np.float32)

    def hits(self) -> np.ndarray:
        """(M,) returns from each thing."""
        return _rays_on_each(self.struck[self.distance > 0], len(self.visibility))


@dataclass(frozen=True, eq=False)
class Sensor:
    inclinations: np.ndarray  # (H,) radians
    azimuths: np.ndarray  # (W,) radians
    max_range: float

    def sweep(
        self, scene: Scene, time: float, pose: np.ndarray, random: np.random.Generator
    ) -> Sweep:
        """`pose` is world_from_sensor: (4, 4), or (W, 4, 4) if the sensor moves between columns."""
        up, around = self.inclinations[:, None], self.azimuths
        axes = np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up) + 0 * around
        directions = np.dstack(axes)
        poses = np.broadcast_to(pose, (len(around), 4, 4)).copy()
        distance, struck, aimed = cast(poses, directions, *scene.parts_at(time), len(scene.boxes))
        visibility = _rays_on_each(struck, len(aimed)) / aimed.clip(1)
        returned = (distance < self.max_range) & (random.random(distance.shape) > _DROPOUT)
        distance = np.where(returned, distance + random.normal(0, _RANGE_NOISE, distance.shape), 0)
        intensity = np.append(scene.reflectivity, _GROUND_REFLECTIVITY)[struck]
        intensity = (intensity + random.normal(0, _INTENSITY_NOISE, distance.shape)).clip(0, 1)
        return Sweep(directions, distance, intensity, struck, visibility)


def _rays_on_each(struck: np.ndarray, things: int) -> np.ndarray:
    return np.bincount(struck.ravel() - GROUND, minlength=things + 1)[1:]


@kernel
def cast(
    poses: np.ndarray, directions: np.ndarray, parts: np.ndarray, owners: np.ndarray, things: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """-> (H, W) distance, (H, W) what was hit, and (M,) rays that would hit each thing alone."""
    height, width = directions.shape[:2]
    distance, struck = np.empty((height, width)), np.empty((height, width), np.int64)
    aimed, rays, last_owner = np.zeros(things), np.empty((height, 3)), np.empty(height, np.int64)
    for column in range(width):
        pose = poses[column]
        for row in range(height):
            x, y, z = directions[row, column]
            for axis in range(3):
                rays[row, axis] = pose[axis, 0] * x + pose[axis, 1] * y + pose[axis, 2] * z
            distance[row, column] = -pose[2, 3] / rays[row, 2] if rays[row, 2] < 0 else math.inf
            struck[row, column] = last_owner[row] = GROUND
        ahead_x, ahead_y = rays[height // 2, 0], rays[height // 2, 1]
        level = math.hypot(ahead_x, ahead_y)
        for part in range(len(parts)):
            x, y, z, length, breadth, tall, yaw = parts[part]
            dx, dy = pose[0, 3] - x, pose[1, 3] - y
            # A column's rays lie in one nearly upright plane; most parts are far from it.
            if abs(dx * ahead_y - dy * ahead_x) > level * ((length + breadth) / 2 + 0.5):
                continue
            cos, sin = math.cos(yaw), math.sin(yaw)
            for row in range(height):
                x, y = rays[row, 0], rays[row, 1]
                near, far = _slab(dx * cos + dy * sin, x * cos + y * sin, length, 0.0, math.inf)
                near, far = _slab(dy * cos - dx * sin, y * cos - x * sin, breadth, near, far)
                near, far = _slab(pose[2, 3] - z, rays[row, 2], tall, near, far)
                if 0 < near <= far:
                    aimed[owners[part]] += last_owner[row] != owners[part]
                    last_owner[row] = owners[part]
                    if near < distance[row, column]:
                        distance[row, column], struck[row, column] = near, owners[part]
    return distance, struck, aimed


@kernel
def _slab(origin: float, step: float, size: float, near: float, far: float) -> tuple[float, float]:
    """Narrow a ray's stretch to where it is within size / 2 of zero along one axis."""
    inverse = 1 / (step if step else 1e-12)
    a, b = (-size / 2 - origin) * inverse, (size / 2 - origin) * inverse
    return max(near, min(a, b)), min(far, max(a, b))
