"""Encoders with nothing to learn. They treat every field after x, y, z as reflectance."""

import math
from abc import abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor

from pillars.encoders.caps import Caps
from pillars.encoders.grouping import Pillars, group_cells
from pillars.encoders.pooling import (
    height_slices,
    kept_only,
    maxima,
    means,
    populations,
    relative_heights,
)
from pillars.errors import InputError, require_count
from pillars.grid import Grid
from pillars.sparse import SparseMap
from pillars.stages import Encoder, Level

_MOST_SLICES = 1024
_LOWEST = -1e4  # below any field's value, and finite in fp16


class FixedEncoder(Encoder):
    def __init__(self, grid: Grid, channels: int) -> None:
        super().__init__()
        self.grid, self.outputs = grid, (Level(channels, 1),)

    def forward(self, points: Tensor, frames: Tensor, batch_size: int) -> tuple[SparseMap]:
        height, width = self.grid.height, self.grid.width
        pillars = group_cells(self.cells(points), frames, batch_size, height * width, Caps())
        features = torch.cat(self.features(kept_only(pillars, points), pillars), 1)
        return (SparseMap(features[:-1], pillars.cells, (batch_size, height, width)),)

    def cells(self, points: Tensor) -> Tensor:
        return self.grid.cells(points)

    @abstractmethod
    def features(self, points: Tensor, pillars: Pillars) -> list[Tensor]:
        """(N, D) points -> the channels in order, as (P + 1, C) blocks."""


class Mv3dEncoder(FixedEncoder):
    """The greatest height in each of `slices`, the highest point's reflectance, and density."""

    def __init__(self, grid: Grid, fields: Sequence[str], slices: int = 8) -> None:
        require_count("encoder.slices", slices, most=_MOST_SLICES)
        super().__init__(grid, slices + len(fields[3:]) + 1)
        self.slices = slices

    def features(self, points: Tensor, pillars: Pillars) -> list[Tensor]:
        heights = relative_heights(points, self.grid)
        slices = height_slices(points, self.grid, self.slices)
        tops = _slice_maxima(pillars, heights, slices, self.slices)
        is_highest = heights == tops.amax(1)[pillars.of_point]
        fields = torch.where(is_highest[:, None], points[:, 3:], _LOWEST)
        return [tops, maxima(pillars, fields, _LOWEST), _density(pillars)]


class ComplexYoloEncoder(FixedEncoder):
    """The greatest height, the greatest reflectance, and density."""

    def __init__(self, grid: Grid, fields: Sequence[str]) -> None:
        super().__init__(grid, len(fields[3:]) + 2)

    def features(self, points: Tensor, pillars: Pillars) -> list[Tensor]:
        values = torch.cat([relative_heights(points, self.grid)[:, None], points[:, 3:]], 1)
        return [maxima(pillars, values, _LOWEST), _density(pillars)]


class PixorEncoder(FixedEncoder):
    """Whether any point lies below the range, in each slice of it, and above it; and the mean
    reflectance. The slices are as near to `slice_height` metres as divides the range."""

    def __init__(self, grid: Grid, fields: Sequence[str], slice_height: float = 0.1) -> None:
        extent = grid.range[5] - grid.range[2]
        if not extent / _MOST_SLICES <= slice_height <= extent:
            raise InputError(
                f"encoder.slice_height={slice_height} must cut the grid's {extent:g} m of height"
                f" into 1 to {_MOST_SLICES} slices."
            )
        slices = round(extent / slice_height)
        super().__init__(grid, slices + 2 + len(fields[3:]))
        self.slices = slices

    def cells(self, points: Tensor) -> Tensor:
        middle = points[:, 2:3] * 0 + (self.grid.range[2] + self.grid.range[5]) / 2  # NaN stays
        return self.grid.cells(torch.cat([points[:, :2], middle, points[:, 3:]], 1))

    def features(self, points: Tensor, pillars: Pillars) -> list[Tensor]:
        slices = (relative_heights(points, self.grid) * self.slices).floor().clamp(-1, self.slices)
        occupied = _slice_maxima(
            pillars, torch.ones_like(slices), slices.long() + 1, self.slices + 2
        )
        return [occupied, means(pillars, points[:, 3:])]


def _slice_maxima(pillars: Pillars, values: Tensor, slices: Tensor, count: int) -> Tensor:
    """(N,) values, and the (N,) slice of each among `count` -> (P + 1, count), at least 0."""
    flat = values.new_zeros((pillars.cells.shape[0] + 1) * count)
    return flat.scatter_reduce(0, pillars.of_point * count + slices, values, "amax").view(-1, count)


def _density(pillars: Pillars) -> Tensor:
    return ((populations(pillars) + 1).log() / math.log(64)).clamp(max=1)
