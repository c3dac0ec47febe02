"""Sorting a batch's points into pillars, with the paper's caps as an option."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pillars.cpu.jit import has_fixed_shapes, use_cpu_kernel
from pillars.encoders.caps import (
    Caps,
    occupied_ranks,
)
from pillars.grid import Grid


@dataclass(frozen=True, eq=False)
class Pillars:
    """Room for P pillars. One more, the dump, takes the points that are left out."""

    cells: Tensor  # (P,) rising positions in the flattened (B, H, W); B * H * W where unused
    of_point: Tensor  # (N,) from 0 to P
    kept: Tensor  # (N,) whether the point is in a real pillar
    capped: Tensor  # () how many points in range the caps dropped

    def sum(self, values: Tensor) -> Tensor:
        """(N, C) per point -> (P + 1, C)."""
        totals = values.new_zeros(self.cells.shape[0] + 1, values.shape[1])
        return totals.scatter_add_(0, self.of_point[:, None].expand_as(values), values)


def group_points(
    points: Tensor, frames: Tensor, batch_size: int, grid: Grid, caps: Caps
) -> Pillars:
    """(N, D) points and their (N,) frame numbers -> their pillars."""
    return group_cells(grid.cells(points), frames, batch_size, grid.height * grid.width, caps)


def group_cells(
    cells: Tensor, frames: Tensor, batch_size: int, per_frame: int, caps: Caps
) -> Pillars:
    """Each point's (N,) cell within its frame, or -1, on a grid of any kind -> its groups."""
    dump, in_range = batch_size * per_frame, cells >= 0
    cells = torch.where(in_range, cells + frames * per_frame, dump)
    kept = in_range & caps.allowed(cells, frames, batch_size, per_frame)
    cells = torch.where(kept, cells, dump)
    capped = (in_range & ~kept).sum()
    if use_cpu_kernel(cells):
        occupied, ranks = map(torch.from_numpy, _occupied(cells.numpy(), dump))
        return Pillars(occupied, ranks, kept, capped)
    ranks = occupied_ranks(cells, dump)
    room = cells.shape[0]
    of_point = torch.where(kept, ranks, room)
    occupied = cells.new_full((room + 1,), dump).scatter(0, of_point, cells)[:-1]
    if has_fixed_shapes():
        return Pillars(occupied, of_point, kept, capped)
    occupied = occupied[occupied < dump]
    return Pillars(occupied, torch.where(kept, ranks, occupied.shape[0]), kept, capped)


def _occupied(cells: np.ndarray, dump: int) -> tuple[np.ndarray, np.ndarray]:
    """-> the occupied cells in order, without the dump, and each point's place among them."""
    if dump > 100 * len(cells):  # as on a grid of voxels
        occupied = np.unique(cells[cells < dump])
        return occupied, np.searchsorted(occupied, cells)
    taken = np.zeros(dump + 1, bool)
    taken[cells] = taken[dump] = True
    occupied, ranks = np.flatnonzero(taken), np.empty(dump + 1, np.int32)
    ranks[occupied] = np.arange(len(occupied))
    return occupied[:-1], ranks[cells].astype(np.int64)
