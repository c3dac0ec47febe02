"""The anchors of one branch of a head."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pillars.grid import Grid
from pillars.heads.placement import Placement
from pillars.heads.windows import window_cells
from pillars.structures import Batch
from pillars.task import ObjectClass


class Anchors(nn.Module):
    """For every cell, one anchor for each class in `labels` and each yaw.

    They are numbered by frame, row, column and kind. A kind is one class or shape at one yaw.
    """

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
        yaws: Sequence[float] = (0.0,),
        placement: Placement | None = None,
    ) -> None:
        super().__init__()
        placement = placement or Placement()
        self.grid, self.stride = grid, stride
        self.shared = bool(placement.shapes)  # whether they belong to no class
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
        kinds = (index % self.per_cell)[:, None, None].expand(-1, 1, by_kind.shape[2])
        return by_kind.gather(1, kinds).squeeze(1)

    def numbers(self, frame: Tensor, x: Tensor, y: Tensor, kind: Tensor) -> Tensor:
        """(N,) frames, columns, rows and kinds -> (N,) anchor numbers."""
        return ((frame * len(self.ys) + y) * len(self.xs) + x) * self.per_cell + kind

    def eligible(self, batch: Batch, any_class: bool = False) -> tuple[Tensor, Tensor]:
        """Each box paired with each kind of anchor that may match it -> (E,) boxes and kinds."""
        allowed = batch.labels[:, None] == self.kind_labels
        if any_class or self.shared:
            allowed = torch.isin(batch.labels, self.labels)[:, None].expand_as(allowed)
        box, kind = allowed.nonzero().unbind(1)
        return box, kind

    def near(self, batch: Batch, areas: Tensor, any_class: bool = False) -> tuple[Tensor, Tensor]:
        """Each box paired with the eligible anchors that can overlap its area, an (M, 4) minimum
        and maximum -> (N,) boxes and anchors."""
        box, kind = self.eligible(batch, any_class)
        reach = self.kinds[kind, 1:3].amax(1, keepdim=True) / 2
        origin = torch.stack([self.xs[0], self.ys[0]])
        limit = box.new_tensor([len(self.xs), len(self.ys)])
        first = ((areas[box, :2] - reach - origin) / self.spacing).ceil().long().clamp(min=0)
        stop = ((areas[box, 2:] + reach - origin) / self.spacing).floor().long() + 1
        window, dx, dy = window_cells(*(stop.minimum(limit) - first).clamp(min=0).unbind(1))
        box, x, y = box[window], first[window, 0] + dx, first[window, 1] + dy
        return box, self.numbers(batch.box_frames[box], x, y, kind[window])
