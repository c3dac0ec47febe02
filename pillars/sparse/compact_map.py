"""Maps that store the empty ground once. Skipping it this way is exact, in training too."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pillars.sparse import winograd
from pillars.sparse.convolution import by_tap, convolve_rows, working_dtype
from pillars.sparse.layout import Layout, Window, joined
from pillars.sparse.row_sums import SumOfRows
from pillars.sparse.rows import Take
from pillars.sparse.tensor_like import TensorLike


class CompactMap(TensorLike):
    """A (B, C, H, W) map on the CPU, as a table of (R, C) `rows` and the row that each cell holds.

    A table of uint8 has `scales`, (C,), that turn it back into values. It leaves out the channels
    whose scale is 0.

    Sums of two maps and ReLU stay compact. Any other tensor operation makes the map dense first.
    """

    def __init__(self, rows: Tensor, layout: Layout, scales: Tensor | None = None) -> None:
        self.rows, self.layout, self.scales = rows, layout, scales

    @property
    def shape(self) -> tuple[int, ...]:
        size, height, width = self.layout.index.shape
        return size, self.rows.shape[1] if self.scales is None else len(self.scales), height, width

    @classmethod
    def join(cls, maps: Sequence[Self]) -> "CompactMap":
        """Concatenated along the channels."""
        layout, picks = joined([bev.layout for bev in maps])
        scales = [bev.scales for bev in maps if bev.scales is not None]
        in_integers = len(scales) == len(maps)
        tables = [bev.rows if in_integers else bev.values(bev.rows) for bev in maps]
        rows = torch.cat([_take(table, pick) for table, pick in zip(tables, picks, strict=True)], 1)
        return CompactMap(rows, layout, torch.cat(scales) if in_integers else None)

    @classmethod
    def of(cls, bev: Tensor) -> "CompactMap":
        """A (B, C, H, W) tensor, with a row for every cell."""
        shape = bev.shape[0], *bev.shape[2:]
        rows = bev.permute(0, 2, 3, 1).flatten(0, 2)
        return CompactMap(rows, Layout.of(np.arange(len(rows)), shape))

    @classmethod
    def summed(cls, maps: Sequence[Self], weights: Sequence[Tensor], bias: Tensor) -> Tensor:
        """The bias plus each map's 1x1 convolution by its (N, C) weight -> (B * H * W, N)."""
        whole = [bev.with_zero_row() for bev in maps]
        indices = [torch.from_numpy(bev.layout.index).view(-1, 1) for bev in whole]
        tables = [bev.projected(weight) for bev, weight in zip(whole, weights, strict=True)]
        return SumOfRows.apply(indices, bias, *tables)

    def with_zero_row(self) -> "CompactMap":
        """The same map, in which the empty cells of an encoder's output hold a row too."""
        if not self.layout.has_absent_rows():
            return self
        return CompactMap(F.pad(self.rows, (0, 0, 1, 0)), self.layout.with_zero_row(), self.scales)

    def values(self, rows: Tensor) -> Tensor:
        """(..., stored channels) -> (..., C) in floating point."""
        if self.scales is None:
            return rows
        stored = ((self.scales > 0).cumsum(0) - 1).clamp(min=0)
        return (rows if rows.shape[-1] == len(stored) else rows[..., stored]) * self.scales

    def open_ground(self) -> Tensor:
        """The (C,) row of empty ground, far from the borders."""
        index = self.layout.ground.index
        return self.rows[index[index.shape[0] // 2, index.shape[1] // 2]]

    def dense(self) -> Tensor:
        if self.tensor is not None:
            return self.tensor
        cells = _take(self.values(self.rows), self.layout.index)
        return cells.view(*self.layout.index.shape, self.shape[1]).permute(0, 3, 1, 2)

    def at(self, cells: Tensor) -> Tensor:
        """Positions in the flattened (B, H, W), of any shape -> (..., C)."""
        bev = self.with_zero_row()
        rows = torch.from_numpy(bev.layout.index).flatten()[cells]
        # A sparse gradient spares the backward pass a whole table of zeros.
        return self.values(F.embedding(rows, bev.rows, sparse=bev is self and self.tensor is None))

    def projected(self, weight: Tensor) -> Tensor:
        """An (N, C) weight -> the (R, N) rows of that 1x1 convolution."""
        return convolve_rows(self.values(self.rows), weight, None)

    def convolved(self, conv: nn.Conv2d | nn.ConvTranspose2d, window: Window) -> "CompactMap":
        if is_pointwise(conv, window):
            bev = self.with_zero_row()
            rows = bev.projected(pointwise_weight(conv)).view(-1, conv.out_channels)
            layout = bev.layout.upsampled(window.stride)
        else:
            step, dtype = self.layout.step(window), working_dtype(conv.weight)
            tiled = window.stride == 1 and self.layout.size and winograd.suits(conv.weight, dtype)
            parts = [step.ground_neighbours, *([] if tiled else [step.neighbours(step.cells)])]
            neighbours, layout = torch.from_numpy(np.concatenate(parts)), step.layout
            tiles = step.tiles(winograd.tile_side(dtype)) if tiled else None
            rows = convolve_rows(self.rows, conv.weight, neighbours, tiles, layout.size)
        return CompactMap(rows if conv.bias is None else rows + conv.bias.to(rows.dtype), layout)

    def _plus(self, other: Any) -> "CompactMap | None":
        if not isinstance(other, CompactMap) or self.shape != other.shape:
            return None
        first, second = self.values(self.rows), other.values(other.rows)
        if self.layout is other.layout:
            return CompactMap(first + second, self.layout)
        layout, picks = joined([self.layout, other.layout])
        return CompactMap(_take(first, picks[0]) + _take(second, picks[1]), layout)

    def _relu(self) -> "CompactMap":
        return CompactMap(self.values(self.rows).relu(), self.layout)

    def _become(self, other: Any) -> None:
        other = CompactMap.of(other) if isinstance(other, Tensor) else other
        self.__class__ = CompactMap  # a subclass would still compute from its old source
        self.rows, self.layout, self.scales = other.rows, other.layout, other.scales


def is_pointwise(conv: nn.Conv2d | nn.ConvTranspose2d, window: Window) -> bool:
    """Whether each output cell depends on one input cell, with none skipped."""
    return conv.transposed or window == (1, 1, 0)


def pointwise_weight(conv: nn.Conv2d | nn.ConvTranspose2d) -> Tensor:
    """A 1x1 or transposed convolution as a linear layer, with one output per channel and phase."""
    if isinstance(conv, nn.ConvTranspose2d):
        return conv.weight.permute(2, 3, 1, 0).flatten(0, 2)
    return by_tap(conv.weight)


def _take(rows: Tensor, index: np.ndarray) -> Tensor:
    return Take.apply(rows, torch.from_numpy(index).view(-1, 1))
