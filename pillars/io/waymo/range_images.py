"""Range images -> points in the vehicle's frame."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pillars.cpu.kernel import kernel
from pillars.io.waymo.messages import Matrix
from pillars.structures import Rows

LIDARS = ("top", "front", "side_left", "side_right", "rear")  # Waymo numbers them from 1
COLUMNS = ("x", "y", "z", "intensity", "elongation")

_NO_POSES = np.zeros((0, 0, 6), np.float32)
_NO_POSES.setflags(write=False)


@dataclass(frozen=True, eq=False)
class Scan(Rows):
    points: np.ndarray  # (N, 5) float32, in COLUMNS
    unlabelled: np.ndarray  # (N,) whether the point is in a no-label zone


@dataclass(frozen=True, eq=False)
class Lidar:
    """A calibration. The beams are listed bottom first, or else evenly spread between limits."""

    vehicle_from_sensor: np.ndarray  # (4, 4)
    beams: Sequence[float]
    limits: tuple[float, float]

    @classmethod
    def of(cls, extrinsic: Any, beams: Any, lowest: float, highest: float) -> Self:
        return cls(np.array(extrinsic).reshape(4, 4), list(beams or []), (lowest, highest))

    def angles(self, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
        """The (H,) inclination of each row and the (W,) azimuth of each column."""
        lowest, highest = self.limits
        even = lowest + (np.arange(height) + 0.5) / height * (highest - lowest)
        inclinations = np.array(self.beams) if len(self.beams) else even
        if len(inclinations) != height:
            raise ValueError(f"{len(inclinations)} beams for a range image of {height} rows")
        mounting = math.atan2(self.vehicle_from_sensor[1, 0], self.vehicle_from_sensor[0, 0])
        azimuths = (1 - (2 * np.arange(width) + 1) / width) * math.pi - mounting
        return inclinations[::-1].copy(), azimuths

    def scan(self, image: np.ndarray, pixel_poses: np.ndarray | None, pose: np.ndarray) -> Scan:
        """`image` is (H, W, 4): range, intensity, elongation, no-label flag. `pixel_poses` is
        (H, W, 6): the vehicle's roll, pitch, yaw and position as each pixel was taken. `pose` is
        the frame's world_from_vehicle."""
        if image.shape[2:] != (4,):
            raise ValueError(f"a range image of shape {image.shape}")
        if pixel_poses is not None and pixel_poses.shape != (*image.shape[:2], 6):
            raise ValueError(f"pixel poses of shape {pixel_poses.shape}")
        poses = _NO_POSES if pixel_poses is None else pixel_poses
        angles = self.angles(*image.shape[:2])
        return Scan(
            *_unproject(image, *angles, self.vehicle_from_sensor, poses, np.linalg.inv(pose))
        )


def scan_of_frame(frame: Any, lidars: Sequence[int], returns: int) -> Scan:
    """A v1 `Frame`'s points: LiDAR after LiDAR, and for each, return after return."""
    pose = np.array(frame.pose.transform).reshape(4, 4)
    calibrations = {c.name: c for c in frame.context.laser_calibrations}
    scans = [no_points()]
    for laser in sorted(frame.lasers, key=lambda laser: laser.name):
        if laser.name not in lidars:
            continue
        c = calibrations[laser.name]
        lidar = Lidar.of(
            c.extrinsic.transform,
            c.beam_inclinations,
            c.beam_inclination_min,
            c.beam_inclination_max,
        )
        packed_poses = laser.ri_return1.range_image_pose_compressed
        pixel_poses = _matrix(packed_poses) if packed_poses else None
        for echo in (laser.ri_return1, laser.ri_return2)[:returns]:
            if packed := echo.range_image_compressed:
                scans.append(lidar.scan(_matrix(packed), pixel_poses, pose))
    return Scan.join(scans)


def no_points() -> Scan:
    return Scan(np.zeros((0, len(COLUMNS)), np.float32), np.zeros(0, bool))


def _matrix(compressed: bytes) -> np.ndarray:
    matrix = Matrix.FromString(zlib.decompress(compressed, bufsize=1 << 22))
    return np.frombuffer(matrix.data, "<f4").reshape(tuple(matrix.shape.dims))


@kernel(inline="always")
def _moved(pose: np.ndarray, x: float, y: float, z: float) -> tuple[float, float, float]:
    return (
        pose[0, 0] * x + pose[0, 1] * y + pose[0, 2] * z + pose[0, 3],
        pose[1, 0] * x + pose[1, 1] * y + pose[1, 2] * z + pose[1, 3],
        pose[2, 0] * x + pose[2, 1] * y + pose[2, 2] * z + pose[2, 3],
    )


@kernel(inline="always")
def _turned(a: float, b: float, angle: float) -> tuple[float, float]:
    cos, sin = math.cos(angle), math.sin(angle)
    return a * cos - b * sin, a * sin + b * cos


@kernel
def _unproject(
    image: np.ndarray,
    inclinations: np.ndarray,
    azimuths: np.ndarray,
    vehicle_from_sensor: np.ndarray,
    pixel_poses: np.ndarray,
    vehicle_from_world: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    points = np.empty((len(inclinations) * len(azimuths), 5), np.float32)
    unlabelled = np.empty(len(points), np.bool_)
    forward, left = np.cos(azimuths), np.sin(azimuths)
    count = 0
    for row in range(len(inclinations)):
        level, up = math.cos(inclinations[row]), math.sin(inclinations[row])
        for column in range(len(azimuths)):
            distance = image[row, column, 0]
            if not distance > 0:
                continue
            flat = distance * level
            x, y, z = _moved(
                vehicle_from_sensor, flat * forward[column], flat * left[column], distance * up
            )
            if len(pixel_poses):
                pose = pixel_poses[row, column]
                y, z = _turned(y, z, pose[0])
                z, x = _turned(z, x, pose[1])
                x, y = _turned(x, y, pose[2])
                x, y, z = _moved(vehicle_from_world, x + pose[3], y + pose[4], z + pose[5])
            points[count, 0], points[count, 1], points[count, 2] = x, y, z
            points[count, 3], points[count, 4] = image[row, column, 1], image[row, column, 2]
            unlabelled[count] = image[row, column, 3] > 0
            count += 1
    return points[:count], unlabelled[:count]
