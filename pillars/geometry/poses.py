"""Rigid motion. A pose is a (4, 4) float64 matrix named `a_from_b`; quaternions are w, x, y, z."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pillars.cpu.kernel import kernel
from pillars.errors import InputError


def rotation_matrices(quaternions: np.ndarray) -> np.ndarray:
    """(..., 4) quaternions -> (..., 3, 3)."""
    w, x, y, z = quaternions.T / np.sqrt(np.square(quaternions).sum(-1)).T
    rows = [
        [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)],
        [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)],
        [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)],
    ]
    return np.array(rows).T.swapaxes(-1, -2)


def yaw_quaternions(yaw: Any) -> np.ndarray:
    """(...) turns about z -> (..., 4)."""
    zero = np.zeros_like(yaw)
    return np.stack([np.cos(yaw / 2), zero, zero, np.sin(yaw / 2)], -1)


def quaternion_yaws(quaternions: np.ndarray) -> np.ndarray:
    """(M, 4) -> (M,) where they point the x axis, seen from above."""
    w, x, y, z = quaternions.T
    return np.arctan2(2 * (x * y + z * w), w * w + x * x - y * y - z * z)


def quaternion_product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(4,) and (..., 4) -> (..., 4) the turn `second`, followed by `first`."""
    w, x, y, z = first
    return second @ np.array([[w, x, y, z], [-x, w, z, -y], [-y, -z, w, x], [-z, y, -x, w]])


def is_rigid(pose: np.ndarray) -> bool:
    if pose.shape != (4, 4):
        return False
    rotation = pose[:3, :3]
    faults = np.abs(rotation @ rotation.T - np.eye(3)).max(), np.abs(pose[3] - (0, 0, 0, 1)).max()
    return bool(np.isfinite(pose).all() and max(faults) < 2e-3 and np.linalg.det(rotation) > 0)


def checked_pose(pose: Any) -> np.ndarray:
    """A copy of a caller's."""
    if not is_rigid(pose := np.array(pose, np.float64)):
        raise InputError("pose must be a (4, 4) rigid world_from_sensor, its last row 0 0 0 1.")
    return pose


def yaw_pose(yaw: float) -> np.ndarray:
    """The (4, 4) turn about z, exact at right angles."""
    cos, sin = round(math.cos(yaw), 15), round(math.sin(yaw), 15)
    return np.array([[cos, -sin, 0, 0], [sin, cos, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1.0]])


def make_poses(quaternions: np.ndarray, translations: Any) -> np.ndarray:
    """(..., 4) and (..., 3) -> (..., 4, 4)."""
    poses = np.zeros((*quaternions.shape[:-1], 4, 4))
    poses[..., :3, :3] = rotation_matrices(quaternions)
    poses[..., :3, 3] = translations
    poses[..., 3, 3] = 1
    return poses


def transform(xyz: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """(N, 3) positions under a (3+, 4) pose."""
    # einsum, since BLAS would wake a thread pool that then competes with torch's.
    return (
        np.einsum("ij,jn->in", pose[:3, :3], np.array(xyz.T, np.float64, order="C")).T + pose[:3, 3]
    )


def transform_boxes(boxes: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """(M, 7) boxes under a pose, kept upright."""
    heading = turn_vectors(np.column_stack([np.cos(boxes[:, 6]), np.sin(boxes[:, 6])]), pose)
    yaw = np.arctan2(heading[:, 1], heading[:, 0])
    return np.column_stack([transform(boxes[:, :3], pose), boxes[:, 3:6], yaw])


def turn_vectors(vectors: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """(M, 2) level or (M, 3) vectors under a pose's rotation -> their (M, 2) x and y."""
    return vectors @ pose[:2, : vectors.shape[1]].T


def merge_sweeps(
    clouds: Sequence[np.ndarray],
    poses: np.ndarray,
    lags: Sequence[float],
    ego_radius: float,
    columns: Sequence[int] | None = None,
) -> np.ndarray:
    """Clouds of (n, D), newest first -> (N, D + 1) in the newest one's frame, with the lag last.

    `poses` is (S, 4, 4) world_from_sensor, and `lags` are in seconds. The vehicle's own returns
    are cut out of each cloud before it moves. `columns` picks the D columns, x, y, z first.
    """
    picked = np.arange(clouds[0].shape[1]) if columns is None else np.array(columns)
    merged = np.empty((sum(map(len, clouds)), len(picked) + 1), np.float32)
    moves = np.linalg.inv(poses[0]) @ poses
    moves[0] = np.eye(4)
    count = 0
    for cloud, move, lag in zip(clouds, moves, lags, strict=True):
        count += _move_sweep(cloud, picked, move, float(lag), float(ego_radius), merged[count:])
    return merged[:count]


def lone_sweep(
    cloud: np.ndarray, ego_radius: float, columns: Sequence[int] | None = None
) -> np.ndarray:
    """`merge_sweeps` for a cloud with no history: every lag is 0."""
    return merge_sweeps([cloud], np.eye(4)[None], [0.0], ego_radius, columns)


@kernel
def _move_sweep(
    cloud: np.ndarray,
    columns: np.ndarray,
    pose: np.ndarray,
    lag: float,
    ego_radius: float,
    out: np.ndarray,
) -> int:
    count = 0
    for index in range(len(cloud)):
        x, y, z = cloud[index, columns[0]], cloud[index, columns[1]], cloud[index, columns[2]]
        if abs(x) < ego_radius and abs(y) < ego_radius:
            continue
        for axis in range(3):
            out[count, axis] = (
                pose[axis, 0] * x + pose[axis, 1] * y + pose[axis, 2] * z + pose[axis, 3]
            )
        for column in range(3, len(columns)):
            out[count, column] = cloud[index, columns[column]]
        out[count, -1] = lag
        count += 1
    return count
