"""Turning a scan so that a model which looks one way sees all of it, and joining what it finds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pillars.geometry.overlap import paired_iou
from pillars.geometry.poses import yaw_pose
from pillars.grid import Grid
from pillars.sensor.fit import MOST_TURNS, affine, moved_boxes
from pillars.task import Task

SEAM = 1.0  # metres past its own part of the scene in which a view still reports boxes

_SAME_OBJECT = 0.05  # IoU, of boxes from two views


def direction_of(grid: Grid) -> np.ndarray | None:
    """The (2,) axis along which a range lies from the sensor; None if it lies all round."""
    low, high = np.reshape(grid.range, (2, 3))[:, :2]
    lopsided = (high + low) / (high - low)
    axis = int(np.abs(lopsided).argmax())
    return np.eye(2)[axis] * np.sign(lopsided[axis]) if abs(lopsided[axis]) > 0.5 else None


def azimuths(grid: Grid, xy: np.ndarray) -> np.ndarray:
    """(N, 2+) points -> (N,) degrees from the range's direction, to either side."""
    ahead, left = (1, 0) if (direction := direction_of(grid)) is None else direction
    x, y = xy[:, 0], xy[:, 1]
    return np.degrees(np.abs(np.arctan2(y * ahead - x * left, x * ahead + y * left)))


def turns_all_round(grid: Grid) -> int:
    return 1 if direction_of(grid) is None else MOST_TURNS


def margin_of(task: Task) -> float:
    """Metres around a view's own part, so that it sees the whole of an object on the seam."""
    shorter = min(task.grid.width, task.grid.height) * task.grid.pillar_size
    return min(SEAM + max(max(kind.size[:2]) for kind in task.classes) / 2, shorter / 5)


@dataclass(frozen=True)
class Sector:
    """One of `count` equal sectors around the sensor, turned into the model's range."""

    task: Task
    number: int
    count: int

    @property
    def view_from_scan(self) -> np.ndarray:
        pose = yaw_pose(-2 * math.pi * self.number / self.count)
        if self.count == 2:  # the seam would run along the edge of the range
            pose[:2, 3] = self._direction * margin_of(self.task)
        return pose

    def view(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """(N, D) points -> them as this view sees them, and (N,) whether it needs each."""
        pose = self.view_from_scan
        x, y = affine([points[:, 0], points[:, 1]], pose[:2, :2], pose[:2, 3])
        needed = self._outside(x, y) < margin_of(self.task)
        return torch.cat([x[:, None], y[:, None], points[:, 2:]], 1), needed

    def back(self, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """(M, 7+) boxes of this view -> them in the scan's frame, and (M,) whether it owns each."""
        owned = self._outside(boxes[:, 0], boxes[:, 1]) < SEAM
        return moved_boxes(boxes, np.linalg.inv(self.view_from_scan)), owned

    @property
    def _direction(self) -> np.ndarray:
        return np.eye(2)[0] if (direction := direction_of(self.task.grid)) is None else direction

    def _outside(self, x: Tensor, y: Tensor) -> Tensor:
        """How many metres each position of the view lies outside the sector."""
        (ahead, left), half = self._direction, math.pi / self.count
        axes = np.array([[ahead, left], [-left, ahead]])
        along, across = affine([x, y], axes, -axes @ self.view_from_scan[:2, 3])
        return across.abs() * math.cos(half) - along * math.sin(half)


def sectors(task: Task, count: int) -> list[Sector]:
    return [Sector(task, number, count) for number in range(count)]


Found = Sequence[Tensor]
"""(M, 7+) boxes with their (M,) scores, labels and view numbers."""


def is_repeat(found: Found, among: Found) -> Tensor:
    """(M,) whether another view has a better box of the same object."""
    (boxes, scores, labels, views), (others, other_scores, other_labels, other_views) = found, among
    reach = (boxes[:, 3] + boxes[:, 4])[:, None] + (others[:, 3] + others[:, 4])
    gaps = (boxes[:, None, 0] - others[:, 0]).abs() + (boxes[:, None, 1] - others[:, 1]).abs()
    tied = (other_scores == scores[:, None]) & (other_views < views[:, None])
    better = ((other_scores > scores[:, None]) & (other_views != views[:, None])) | tied
    own, other = (better & (labels[:, None] == other_labels) & (gaps < reach)).nonzero().unbind(1)
    same = (paired_iou(boxes[own, :7], others[other, :7]) > _SAME_OBJECT).to(scores.dtype)
    return torch.zeros_like(scores).scatter_add(0, own, same) > 0
