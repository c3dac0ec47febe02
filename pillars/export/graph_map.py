"""A map that skips empty ground in an exported graph, with only gathers and matrix products.

It is laid out as a `CompactMap` is. The empty scene is the same in every frame, so its rows are
numpy arrays, which are worked out while the graph is traced and become its constants.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pillars.sparse import CompactMap, Map, SparseMap, densify
from pillars.sparse.layout import Ground, joined_ground


class GraphMap(CompactMap):
    """`index` is (B, H, W): the row of each cell, counting the (G, C) `ground_rows` first
    and then the (L, C) `rows`."""

    def __init__(
        self, rows: Tensor, index: Tensor, ground: Ground, ground_rows: np.ndarray
    ) -> None:
        self.rows, self.index, self.ground, self.ground_rows = rows, index, ground, ground_rows

    @classmethod
    def of(cls, bev: Map) -> "GraphMap":
        if isinstance(bev, GraphMap) and bev.tensor is None:
            return bev
        if isinstance(bev, SparseMap):
            rows, shape = bev.features, bev.shape
            # The first cell is always live, so that no runtime meets an empty list.
            index = F.pad(torch.zeros(math.prod(shape), dtype=torch.int32), (1, 0), value=1)
            numbers = torch.arange(2, rows.shape[0] + 2, dtype=torch.int32)
            index, rows = index.scatter(0, bev.cells, numbers)[:-1], F.pad(rows, (0, 0, 1, 0))
        else:
            cells = densify(bev).permute(0, 2, 3, 1)
            rows, shape = cells.flatten(0, 2), (cells.shape[0], cells.shape[1], cells.shape[2])
            index = torch.arange(1, math.prod(shape) + 1, dtype=torch.int32)
        zeros = np.zeros((1, rows.shape[1]), np.float32)
        return cls(rows, index.view(shape), Ground.of_one_row(*shape[1:]), zeros)

    def on_ground(
        self, rows: Tensor, cells: Tensor, ground: Ground, ground_rows: np.ndarray
    ) -> "GraphMap":
        """Another map of the same frames. `rows` are those of its (L,) live `cells`."""
        numbers = torch.arange(cells.shape[0], dtype=torch.int32) + ground.count
        index = torch.from_numpy(ground.index).repeat(self.shape[0], 1, 1)
        index = index.flatten().scatter(0, cells, numbers).view(index.shape)
        return GraphMap(rows, index, ground, ground_rows)

    @classmethod
    def join(cls, maps: Sequence[Any]) -> "GraphMap":
        maps = [cls.of(bev) for bev in maps]
        ground, examples = joined_ground(*(bev.ground for bev in maps))
        ground_rows = np.hstack([bev.ground_rows[bev.ground.index.take(examples)] for bev in maps])
        cells = positions(torch.stack([bev.live() for bev in maps]).sum(0))
        rows = torch.cat([bev.gathered(bev.index.flatten()[cells]) for bev in maps], 1)
        return maps[0].on_ground(rows, cells, ground, ground_rows)

    @classmethod
    def summed(cls, maps: Sequence[Any], weights: Sequence[Tensor], bias: Tensor) -> Tensor:
        total = bias
        for bev, weight in zip(map(cls.of, maps), weights, strict=True):
            parts = [F.linear(rows, weight) for rows in (bev.ground_tensor(), bev.rows)]
            total = total + F.embedding(bev.index.flatten(), torch.cat(parts))
        return total

    @property
    def shape(self) -> tuple[int, ...]:
        return self.index.shape[0], self.ground_rows.shape[1], *self.ground.index.shape

    def live(self) -> Tensor:
        """(B, 1, H, W) ones and zeros."""
        return (self.index >= self.ground.count).float()[:, None]

    def ground_tensor(self) -> Tensor:
        return torch.from_numpy(self.ground_rows)

    def gathered(self, numbers: Tensor) -> Tensor:
        """Row numbers of any shape, -1 for zeros -> (..., C)."""
        first = torch.from_numpy(np.pad(self.ground_rows, [(1, 0), (0, 0)]))
        return F.embedding(numbers + 1, torch.cat([first, self.rows]))

    def dense(self) -> Tensor:
        if self.tensor is not None:
            return self.tensor
        return self.gathered(self.index).permute(0, 3, 1, 2)

    def at(self, cells: Tensor) -> Tensor:
        bev = self.of(self)
        numbers, count = F.embedding(cells, bev.index.view(-1, 1)), bev.ground.count
        live = F.embedding((numbers[..., 0] - count).clamp(min=0), bev.rows)
        ground = F.embedding(numbers[..., 0].clamp(max=count - 1), bev.ground_tensor())
        return torch.where(numbers < count, ground, live)

    def _plus(self, other: Any) -> "GraphMap | None":
        if not isinstance(other, GraphMap) or self.shape != other.shape:
            return None
        both, width = self.join([self, other]), self.shape[1]
        sums: Any = (rows[:, :width] + rows[:, width:] for rows in (both.rows, both.ground_rows))
        return GraphMap(next(sums), both.index, both.ground, next(sums))

    def _relu(self) -> "GraphMap":
        return GraphMap(self.rows.relu(), self.index, self.ground, self.ground_rows.clip(0))

    def _become(self, other: Any) -> None:
        vars(self).update(vars(self.of(other)))


def positions(mask: Tensor) -> Tensor:
    """(L,) where the flattened mask is not 0. It never is all 0."""
    found = mask.flatten().nonzero()[:, 0]
    torch._check(found.shape[0] > 0)
    return found
