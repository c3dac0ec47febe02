"""Which boxes a model can reach: by its grid, its anchors and their distance."""

from itertools import pairwise

import numpy as np
import torch

from pillars.geometry.boxes import aligned_footprints
from pillars.geometry.overlap import aligned_iou
from pillars.grid import Grid
from pillars.heads import Anchors, MaxIouAssigner
from pillars.network import Network
from pillars.viz.views import round_step


def in_range(boxes: np.ndarray, grid: Grid) -> np.ndarray:
    """(M, 7) -> (M,) whether the centre lies over the grid, and some of the box in its heights."""
    z, half = boxes[:, 2], boxes[:, 5] / 2
    level = (z + half > grid.range[2]) & (z - half < grid.range[5])
    return level & grid.covers(torch.tensor(boxes[:, :2])).numpy()


def anchor_ious(boxes: np.ndarray, labels: np.ndarray, network: Network) -> np.ndarray | None:
    """(M,) each box's IoU with its best anchor; None if the head does not match by IoU."""
    branches = [module for module in network.modules() if isinstance(module, Anchors)]
    if not isinstance(getattr(network.head.build_targets, "assigner", None), MaxIouAssigner):
        return None
    best, wanted = np.zeros(len(boxes)), torch.tensor(boxes, dtype=torch.float32)
    for anchors in branches:
        # Of one size and yaw, no anchor overlaps more than that of the nearest cell.
        x, y = (
            ((wanted[:, axis] - float(centres[0])) / anchors.spacing[axis])
            .round()
            .long()
            .clamp(0, len(centres) - 1)
            for axis, centres in enumerate((anchors.xs, anchors.ys))
        )
        first = (y * len(anchors.xs) + x) * anchors.per_cell
        for kind, label in enumerate(anchors.kind_labels.tolist()):
            rows = np.flatnonzero(labels == label)
            nearest = anchors.boxes((first[rows] + kind).to(anchors.xs.device)).cpu()
            iou = aligned_iou(aligned_footprints(wanted[rows]), aligned_footprints(nearest))
            best[rows] = np.maximum(best[rows], iou.numpy())
    return best


class Bands:
    """Four ranges of distance from the sensor: on KITTI's grid, split at 10, 20 and 40 m."""

    def __init__(self, grid: Grid) -> None:
        furthest = np.hypot(*np.abs(np.reshape(grid.range, (2, 3))[:, :2]).max(0))
        self.edges = round_step(furthest / 8) * np.array([1, 2, 4])
        self.names = [f"{a:g} to {b:g} m" for a, b in pairwise([0, *self.edges])]
        self.names.append(f"Over {self.edges[-1]:g} m")

    def of(self, positions: np.ndarray) -> np.ndarray:
        """(N, 2+) -> (N,) from 0 to 3."""
        return self.edges.searchsorted(np.hypot(positions[:, 0], positions[:, 1]), "right")
