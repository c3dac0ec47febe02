"""Boxes from a sensor's frame to the world's, and back."""

from dataclasses import replace
from typing import Any

import numpy as np

from pillars.geometry.poses import (
    checked_pose,
    make_poses,
    quaternion_product,
    quaternion_yaws,
    rotation_matrices,
    transform_boxes,
    turn_vectors,
    yaw_quaternions,
)
from pillars.structures import Detections

_UPRIGHT = 0.99  # the cosine up to which the poses' own z counts as up


class World:
    """The poses' frame if its z points up. If not, as for a tilted sensor's first frame or a
    camera's, it is turned until it does. The first boxes show which way is up."""

    def __init__(self) -> None:
        self._turn: np.ndarray | None = None
        self._tilt: np.ndarray | None = None

    def view(self, found: Detections, pose: Any) -> "View":
        """`pose` is world_from_sensor, or None for a sensor that stands still."""
        pose = np.eye(4) if pose is None else checked_pose(pose)
        if len(found):
            rotations = found.rotations
            self._tilt = None if rotations is None else _arc(rotation_matrices(rotations[0])[:, 2])
        if self._tilt is not None:
            pose = pose @ make_poses(self._tilt, 0)
        if self._turn is None and len(found):
            upright = pose[2, 2] > _UPRIGHT
            self._turn = np.eye(4) if upright else make_poses(_arc(pose[:3, 2]), 0).T
        return View(pose if self._turn is None else self._turn @ pose, self._tilt)


class View:
    """One frame's place in the world. `pose` is that of the sensor stood upright, and `tilt` the
    quaternion from that to the sensor as it is."""

    def __init__(self, pose: np.ndarray, tilt: np.ndarray | None) -> None:
        self.pose, self.tilt = pose, tilt

    def to_world(self, found: Detections) -> Detections:
        if self.tilt is not None and found.rotations is not None:
            found = _stood_upright(found, self.tilt)
        return _moved(found, self.pose)

    def to_sensor(self, found: Detections) -> Detections:
        found = _moved(found, np.linalg.inv(self.pose))
        if self.tilt is None:
            return found
        rotations = quaternion_product(self.tilt, yaw_quaternions(found.boxes[:, 6]))
        return replace(_moved(found, make_poses(self.tilt, 0)), rotations=rotations)


def _moved(found: Detections, pose: np.ndarray) -> Detections:
    velocity = None if found.velocity is None else turn_vectors(found.velocity, pose)
    return replace(found, boxes=transform_boxes(found.boxes, pose), velocity=velocity)


def _stood_upright(found: Detections, tilt: np.ndarray) -> Detections:
    assert found.rotations is not None
    axes, velocity = rotation_matrices(tilt), found.velocity
    yaw = quaternion_yaws(quaternion_product(tilt * [1, -1, -1, -1], found.rotations))
    boxes = np.column_stack([found.boxes[:, :3] @ axes, found.boxes[:, 3:6], yaw])
    if velocity is not None:  # it is along the ground, and only its x and y are given
        velocity = velocity @ np.linalg.inv(axes[:2, :2]).T
    return replace(found, boxes=boxes, velocity=velocity, rotations=None)


def _arc(up: np.ndarray) -> np.ndarray:
    """The quaternion of the shortest turn from z to a (3,) unit vector."""
    half = np.array([1 + up[2], -up[1], up[0], 0] if up[2] > -0.9999 else [0.0, 1, 0, 0])
    return half / np.linalg.norm(half)
