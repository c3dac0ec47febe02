"""Statistics of the points in each pillar or voxel. The last of the P + 1 rows is the dump's."""

import torch
from torch import Tensor

from pillars.encoders.caps import Caps
from pillars.encoders.grouping import Pillars, group_cells
from pillars.geometry.groups import scatter_max
from pillars.grid import Grid


def group_voxels(
    points: Tensor,
    frames: Tensor,
    batch_size: int,
    grid: Grid,
    slices: int,
    caps: Caps,
    depth: int = 0,
) -> Pillars:
    """Voxels, numbered by frame, slice, row and column. `depth` leaves room for more slices."""
    cells, per_slice = grid.cells(points), grid.height * grid.width
    cells = torch.where(cells < 0, cells, cells + height_slices(points, grid, slices) * per_slice)
    return group_cells(cells, frames, batch_size, max(slices, depth) * per_slice, caps)


def populations(pillars: Pillars) -> Tensor:
    """(P + 1, 1) how many points each holds."""
    return pillars.sum(pillars.kept[:, None].float())


def means(pillars: Pillars, values: Tensor) -> Tensor:
    """(N, C) per point -> (P + 1, C)."""
    return pillars.sum(values) / populations(pillars).clamp(min=1)


def maxima(pillars: Pillars, values: Tensor, floor: float = 0.0) -> Tensor:
    """(N, C) per point -> (P + 1, C), at least `floor`."""
    return scatter_max(values, pillars.of_point, pillars.cells.shape[0] + 1, floor)


def kept_only(pillars: Pillars, values: Tensor) -> Tensor:
    """(N, C), zero for the points that are left out, which need not be finite."""
    return torch.where(pillars.kept[:, None], values, 0)


def relative_heights(points: Tensor, grid: Grid) -> Tensor:
    """(N, 3+) points -> (N,) from 0 at the floor of the range to 1 at its ceiling."""
    return (points[:, 2] - grid.range[2]) / (grid.range[5] - grid.range[2])


def height_slices(points: Tensor, grid: Grid, count: int) -> Tensor:
    """(N, 3+) points -> (N,) which of `count` equal slices of the range holds each."""
    return (relative_heights(points, grid) * count).floor().long().clamp(0, count - 1)
