"""The anchors, and which of them each box claims."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from pillars.geometry.boxes import aligned_footprints
from pillars.geometry.overlap import aligned_iou
from pillars.grid import Grid
from pillars.heads.placement import Placement
from pillars.heads.windows import window_cells
from pillars.structures import Batch
from pillars.task import ObjectClass


@dataclass(frozen=True, eq=False)
class Matches:
    """Anchors are numbered by frame, row, column and kind. Those not listed are background."""

    positives: Tensor  # (P,) anchors
    boxes: Tensor  # (P,) each positive's box in the batch
    ignored: Tensor  # (I,) anchors between the two thresholds


class Anchors(nn.Module):
    """For every cell, one anchor for each class in `labels` and each yaw."""

    xs: Tensor
    ys: Tensor
    spacing: Tensor
    kinds: Tensor
    labels: Tensor
    kind_labels: Tensor
    thresholds: Tensor

    def __init__(
        self,
        grid: Grid,
        stride: int,
        classes: Sequence[ObjectClass],
        labels: Sequence[int],
        yaws: Sequence[float],
        placement: Placement | None = None,
    ) -> None:
        super().__init__()
        placement = placement or Placement()
        owned = [(label, [classes[label].z, *classes[label].size]) for label in labels]
        shapes = [(labels[0], shape) for shape in placement.shapes or ()] or owned
        kinds = [(label, [*shape, float(yaw)]) for label, shape in shapes for yaw in yaws]
        xs, ys = placement.centres(grid, stride)
        buffers = {
            "xs": xs,
            "ys": ys,
            "spacing": torch.stack([(c[-1] - c[0]) / (len(c) - 1) for c in (xs, ys)]).nan_to_num(1),
            "kinds": torch.tensor([box for _, box in kinds]),
            "labels": torch.tensor(labels),
            "kind_labels": torch.tensor([label for label, _ in kinds]),
            "thresholds": torch.tensor([classes[label].match for label, _ in kinds]),
        }
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer, persistent=False)

    @property
    def per_cell(self) -> int:
        return len(self.kinds)

    @property
    def per_frame(self) -> int:
        return len(self.ys) * len(self.xs) * self.per_cell

    def boxes(self, index: Tensor) -> Tensor:
        """(N,) anchor numbers -> (N, 7)."""
        cell = index // self.per_cell
        x, y = self.xs[cell % len(self.xs)], self.ys[cell // len(self.xs) % len(self.ys)]
        return torch.cat([x[:, None], y[:, None], self.kinds[index % self.per_cell]], 1)

    def own_values(self, values: Tensor, index: Tensor) -> Tensor:
        """The (N, per_cell * V) outputs at the cells of (N,) anchors -> each one's own (N, V)."""
        by_kind = values.unflatten(1, (self.per_cell, -1))
        return by_kind.take_along_dim((index % self.per_cell)[:, None, None], 1)[:, 0]

    def match(self, batch: Batch, any_class: bool, best_needs_overlap: bool) -> Matches:
        """Match by the IoU of footprints turned to the nearer axis.

        An anchor takes its best box from the upper threshold on. A box also takes its best
        anchors; with `best_needs_overlap`, only if they reach the lower threshold.
        """
        footprints = aligned_footprints(batch.boxes)
        box, anchor = self._nearby_pairs(batch, footprints, any_class)
        iou = aligned_iou(footprints[box], aligned_footprints(self.boxes(anchor)))
        upper, lower = self.thresholds[anchor % self.per_cell].unbind(1)
        anchors, slot = anchor.unique(return_inverse=True)

        best_of_anchor = _maxima(iou, slot, len(anchors))[slot]
        close = (iou == best_of_anchor) & (iou >= upper)
        best_of_box = (iou == _maxima(iou, box, len(footprints))[box]) & (iou > 0)
        if best_needs_overlap:
            best_of_box &= iou >= lower
        # A box's best anchors go to it even if they are closer to another box.
        count = len(footprints) + 1
        claims = torch.where(best_of_box, count + box + 1, torch.where(close, box + 1, 0))
        winner = _maxima(claims, slot, len(anchors))
        near = _maxima((iou >= lower).long(), slot, len(anchors)) > 0
        positive = winner > 0
        return Matches(anchors[positive], winner[positive] % count - 1, anchors[near & ~positive])

    def _nearby_pairs(
        self, batch: Batch, footprints: Tensor, any_class: bool
    ) -> tuple[Tensor, Tensor]:
        """Each box with the anchors in a window around it: no others can overlap it."""
        eligible = batch.labels[:, None] == self.kind_labels
        if any_class:
            eligible = torch.isin(batch.labels, self.labels)[:, None].expand_as(eligible)
        box, kind = eligible.nonzero().unbind(1)
        reach = self.kinds[kind, 1:3].amax(1, keepdim=True) / 2
        origin = torch.stack([self.xs[0], self.ys[0]])
        limit = box.new_tensor([len(self.xs), len(self.ys)])
        first = ((footprints[box, :2] - reach - origin) / self.spacing).ceil().long().clamp(min=0)
        stop = ((footprints[box, 2:] + reach - origin) / self.spacing).floor().long() + 1
        window, dx, dy = window_cells(*(stop.minimum(limit) - first).clamp(min=0).unbind(1))
        x, y = first[window, 0] + dx, first[window, 1] + dy
        cell = (batch.box_frames[box[window]] * len(self.ys) + y) * len(self.xs) + x
        return box[window], cell * self.per_cell + kind[window]


def _maxima(values: Tensor, groups: Tensor, count: int) -> Tensor:
    return values.new_zeros(count).scatter_reduce_(0, groups, values, "amax")
