"""The built-in target assigners."""

import math

import torch
from torch import Tensor

from pillars.errors import InputError, require_count
from pillars.geometry.boxes import aligned_footprints
from pillars.geometry.groups import scatter_max
from pillars.geometry.overlap import aligned_iou
from pillars.heads.anchors import Anchors
from pillars.heads.contracts import Assigner, Matches, SoftTargets
from pillars.heads.windows import window_cells
from pillars.structures import Batch


class MaxIouAssigner(Assigner):
    """Matches by the IoU of footprints turned to the nearer axis, as PointPillars does.

    An anchor takes its best box from its class's upper `match` threshold on, and is ignored
    between the two thresholds. A box also takes its best anchors.

    any_class: anchors may match boxes of any class in their branch.
    best_needs_overlap: a box takes its best anchors only if they reach the lower threshold.
    """

    def __init__(self, any_class: bool = False, best_needs_overlap: bool = False) -> None:
        super().__init__()
        self.any_class, self.best_needs_overlap = any_class, best_needs_overlap

    def forward(self, anchors: Anchors, batch: Batch) -> Matches:
        footprints = aligned_footprints(batch.boxes)
        box, anchor = anchors.near(batch, footprints, self.any_class)
        iou = aligned_iou(footprints[box], aligned_footprints(anchors.boxes(anchor)))
        upper, lower = anchors.thresholds[anchor % anchors.per_cell].unbind(1)
        nearby, slot = anchor.unique(return_inverse=True)

        close = (iou == scatter_max(iou, slot, len(nearby))[slot]) & (iou >= upper)
        best_of_box = (iou == scatter_max(iou, box, len(footprints))[box]) & (iou > 0)
        if self.best_needs_overlap:
            best_of_box &= iou >= lower
        # A box's best anchors go to it even if they are closer to another box.
        count = len(footprints) + 1
        claims = torch.where(best_of_box, count + box + 1, torch.where(close, box + 1, 0))
        winner = scatter_max(claims, slot, len(nearby))
        overlaps = scatter_max((iou >= lower).long(), slot, len(nearby)) > 0
        positive = winner > 0
        return Matches(nearby[positive], winner[positive] % count - 1, nearby[overlaps & ~positive])


class FootprintAssigner(Assigner):
    """Matches every cell whose centre lies under a box, as Pillar-OD does.

    A box that covers no centre takes the nearest. A cell under two boxes takes the nearer.
    """

    def forward(self, anchors: Anchors, batch: Batch) -> Matches:
        centres, sizes = batch.boxes[:, :2], batch.boxes[:, 3:5]
        reach = (sizes.norm(dim=1, keepdim=True) + anchors.spacing) / 2
        box, anchor = anchors.near(batch, torch.cat([centres - reach, centres + reach], 1))
        x, y = (anchors.boxes(anchor)[:, :2] - centres[box]).unbind(1)
        cos, sin = batch.boxes[box, 6].cos(), batch.boxes[box, 6].sin()
        local = torch.stack([x * cos + y * sin, y * cos - x * sin], 1)
        distance = x.hypot(y)
        nearest = -scatter_max(-distance, box, len(sizes), -math.inf)
        claims = (local.abs() <= sizes[box] / 2).all(1) | (distance == nearest[box])
        order = distance[claims].argsort(stable=True)
        box, anchor = box[claims][order], anchor[claims][order]
        anchor, order = anchor.sort(stable=True)
        first = anchor.diff(prepend=anchor.new_tensor([-1])) > 0
        return Matches(anchor[first], box[order][first])


class GaussianAssigner(Assigner):
    """Matches the cell that holds a box's centre, with a Gaussian of soft targets around it, as
    CenterPoint does.

    min_overlap, min_radius: set the Gaussian's radius, in cells.
    """

    def __init__(self, min_overlap: float = 0.1, min_radius: int = 2) -> None:
        super().__init__()
        if not 0 <= min_overlap <= 1:
            raise InputError(f"min_overlap must be from 0 to 1, not {min_overlap}.")
        require_count("min_radius", min_radius, least=0)
        self.min_overlap, self.min_radius = min_overlap, min_radius

    def forward(self, anchors: Anchors, batch: Batch) -> Matches:
        box, kind = anchors.eligible(batch)
        grid, width, height = anchors.grid, len(anchors.xs), len(anchors.ys)
        boxes, frames = batch.boxes[box], batch.box_frames[box]
        metres = boxes[:, :2] - boxes.new_tensor(grid.range[:2])
        cell = (metres / grid.pillar_size / anchors.stride).long()
        column, row = cell.minimum(cell.new_tensor([width, height]) - 1).unbind(1)

        radii = self._radii(boxes[:, 3:5] / grid.pillar_size / anchors.stride)
        radii = radii.clamp(max=max(height, width))
        sides = 2 * radii + 1
        peak, dx, dy = window_cells(sides, sides)
        dx, dy = dx - radii[peak], dy - radii[peak]
        x, y = column[peak] + dx, row[peak] + dy
        on_map = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        values = torch.exp(-(dx**2 + dy**2) / (2 * (sides[peak] / 6) ** 2))
        around = anchors.numbers(frames[peak], x, y, kind[peak])
        soft = SoftTargets(around * on_map, box[peak], values * on_map)
        return Matches(anchors.numbers(frames, column, row, kind), box, soft=soft)

    def _radii(self, sizes: Tensor) -> Tensor:
        """(M, 2) lengths and widths -> (M,) radii, all in cells.

        CornerNet's formula has a known error, kept because published recipes rely on it: it
        divides each root by 2 rather than by 2a. Its third root is then always the least.
        """
        length, width = sizes.unbind(1)
        half_b = self.min_overlap * (length + width)
        a_c = 4 * self.min_overlap * (1 - self.min_overlap) * length * width
        return ((half_b**2 + a_c).sqrt() - half_b).long().clamp(min=self.min_radius)
