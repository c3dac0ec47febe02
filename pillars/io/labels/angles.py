"""The two orders in which labelling tools compose a box's three angles."""

import math
from collections.abc import Sequence

import numpy as np

from pillars.geometry.poses import rotation_matrices, yaw_quaternions
from pillars.io.labels.rows import UP
from pillars.structures import Detections


def yaw_and_up(
    angles: Sequence[float], order: str, ahead: int = 0
) -> tuple[float, Sequence[float]]:
    """Radians about x, y and z -> the direction of the box's axis `ahead` seen along z, and its
    (3,) z axis. The `order` xyz is Rx Ry Rz, as in three.js."""
    if not (angles[0] or angles[1]):
        return angles[2] + ahead * math.pi / 2, UP
    rotation = np.eye(3)
    for axis in map("xyz".index, order):
        turn, cos, sin = np.eye(3), math.cos(angles[axis]), math.sin(angles[axis])
        a, b = (axis + 1) % 3, (axis + 2) % 3
        turn[[a, a, b, b], [a, b, a, b]] = cos, -sin, sin, cos
        rotation = rotation @ turn
    return math.atan2(rotation[1, ahead], rotation[0, ahead]), rotation[:, 2].tolist()


def box_axes(found: Detections) -> np.ndarray:
    """(M, 3, 3) from each box's axes to the cloud's."""
    turns = yaw_quaternions(found.boxes[:, 6]) if found.rotations is None else found.rotations
    return rotation_matrices(turns.astype(float))


def xyz_angles(m: np.ndarray) -> np.ndarray:
    """(M, 3, 3) rotations -> (M, 3) radians, for Rx Ry Rz."""
    x, z = -np.arctan2(m[:, 1, 2], m[:, 2, 2]), -np.arctan2(m[:, 0, 1], m[:, 0, 0])
    return np.column_stack([x, np.arcsin(m[:, 0, 2].clip(-1, 1)), z])


def zyx_angles(m: np.ndarray) -> np.ndarray:
    """Likewise, for Rz Ry Rx."""
    return -xyz_angles(m.swapaxes(1, 2))


def by_axis(values: Sequence[float]) -> dict[str, float]:
    return dict(zip("xyz", values, strict=True))
