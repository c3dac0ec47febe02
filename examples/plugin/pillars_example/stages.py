"""An encoder, a backbone and a head."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from pillars import Grid
from pillars.heads import CenterHead
from pillars.stages import Backbone, Encoder, Level


class HeightSlices(Encoder):
    """A fixed encoding in the manner of PIXOR: which slices of each pillar hold a point."""

    def __init__(self, grid: Grid, fields: Sequence[str], slices: int = 16) -> None:
        super().__init__()
        self.grid, self.slices = grid, slices
        self.outputs = (Level(channels=slices, stride=1),)

    def forward(self, points: Tensor, frames: Tensor, batch_size: int) -> tuple[Tensor]:
        cells = self.grid.cells(points)
        inside = cells >= 0
        low, high = self.grid.range[2], self.grid.range[5]
        level = ((points[inside, 2] - low) / (high - low) * self.slices).long()
        occupancy = points.new_zeros(batch_size, self.slices, self.grid.height * self.grid.width)
        occupancy[frames[inside], level.clamp(max=self.slices - 1), cells[inside]] = 1
        return (occupancy.unflatten(2, (self.grid.height, self.grid.width)),)


class DilatedBackbone(Backbone):
    """Widens its view by dilation, at one resolution. Under DDP its BatchNorm is synchronised."""

    def __init__(
        self, inputs: Sequence[Level], channels: int = 32, dilations: Sequence[int] = (1, 2, 4)
    ) -> None:
        super().__init__()
        widths = [inputs[-1].channels] + [channels] * (len(dilations) - 1)
        self.layers = nn.Sequential()
        for width, dilation in zip(widths, dilations, strict=True):
            conv = nn.Conv2d(width, channels, 3, padding=dilation, dilation=dilation, bias=False)
            self.layers.extend([conv, nn.BatchNorm2d(channels), nn.ReLU()])
        self.outputs = (Level(channels, inputs[-1].stride),)

    def forward(self, maps: Sequence[Tensor]) -> tuple[Tensor]:
        return (self.layers(maps[-1]),)


class DropoutHead(CenterHead):
    """The center head, regularised by dropping whole input channels."""

    def __init__(self, rate: float = 0.05, **center_head: Any) -> None:
        super().__init__(**center_head)
        self.rate = rate

    def forward(self, maps: Sequence[Tensor]) -> Any:
        return super().forward(
            [torch.feature_dropout(bev, self.rate, self.training) for bev in maps]
        )
