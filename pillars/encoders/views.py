"""One view of Pillar-OD: from points to a map, through a small ResNet, and back to the points."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Self

import torch
from torch import Tensor, nn

from pillars.device import constant
from pillars.encoders.caps import Caps
from pillars.encoders.grouping import Pillars, group_cells
from pillars.encoders.point_layers import PointLayer
from pillars.encoders.pooling import maxima, means, populations
from pillars.layers import ConvUnit, conv3x3
from pillars.layers.norm import BatchNorm
from pillars.sparse import SparseMap, densify

COARSEST_STRIDE = 4
STATISTICS = [
    *map("_".join, product(["position", "offset", "cluster", "centroid"], "uvw")),
    *(f"covariance_{a}{b}" for a, b in product("uvw", repeat=2)),
    "count",
]


@dataclass(frozen=True, eq=False)
class Projection:
    """Points on a map whose columns run along u and rows along v. A cell has no bounds in w."""

    coordinates: Tensor  # (N, 3) u, v, w
    offsets: Tensor  # (N, 3) from the cell's centre
    positions: Tensor  # (N, 2) column and row, whole at the cells' corners
    frames: Tensor  # (N,)
    groups: Pillars
    shape: tuple[int, int, int]  # B, H, W

    @classmethod
    def of(
        cls,
        coordinates: Tensor,
        inside: Tensor,
        frames: Tensor,
        bounds: Sequence[float],
        shape: tuple[int, int, int],
    ) -> Self:
        """`bounds` are the minima, then the maxima. Only the (N,) points `inside` them count."""
        batch_size, height, width = shape
        low, high = constant(bounds, coordinates).view(2, 3)
        sides = constant([width, height, 1], coordinates)
        steps = (high - low) / sides
        positions = (coordinates - low)[:, :2] / steps[:2]
        corners = positions.floor().clamp(min=0).minimum(sides[:2] - 1)
        centres = low + steps * (nn.functional.pad(corners, (0, 1)) + 0.5)
        column, row = corners.long().unbind(1)
        cells = torch.where(inside, row * width + column, -1)
        groups = group_cells(cells, frames, batch_size, height * width, Caps())
        return cls(coordinates, coordinates - centres, positions, frames, groups, shape)

    def statistics(self) -> Tensor:
        """(N, len(STATISTICS)) each point, and the points that share its cell."""
        owners = self.groups.of_point
        centroids = means(self.groups, self.coordinates)[owners]
        spread = self.coordinates - centroids
        covariances = means(self.groups, (spread[:, :, None] * spread[:, None]).flatten(1))
        shared = torch.cat([covariances, populations(self.groups)], 1)[owners]
        return torch.cat([self.coordinates, self.offsets, spread, centroids, shared], 1)

    def sample(self, features: Tensor) -> Tensor:
        """A (B, C, H, W) map -> (N, C) in fp32, bilinear between the cells' centres."""
        _, height, width = self.shape
        rows = features.permute(0, 2, 3, 1).flatten(0, 2).float()
        corners = (self.positions - 0.5).floor()
        beyond = self.positions - 0.5 - corners
        shares, (column, row) = (1 - beyond, beyond), corners.long().unbind(1)
        sampled = rows.new_zeros(())
        for right, down in product((0, 1), repeat=2):
            line = self.frames * height + (row + down).clamp(0, height - 1)
            cells = line * width + (column + right).clamp(0, width - 1)
            weights = shares[right][:, :1] * shares[down][:, 1:]
            sampled = sampled + rows.index_select(0, cells) * weights
        return sampled


class ViewNet(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.point_layer = PointLayer(channels, channels)
        self.fine, self.middle, self.coarse = (ResidualBlock(channels, s) for s in (1, 2, 2))
        self.from_middle = nn.ConvTranspose2d(channels, channels, 2, 2, bias=False)
        self.from_coarse = nn.ConvTranspose2d(channels, channels, 4, 4, bias=False)
        self.fuse = conv3x3(3 * channels, channels)

    def forward(self, rows: Tensor, view: Projection) -> Tensor:
        """(N, C) -> (N, C)."""
        with torch.autocast(rows.device.type, enabled=False):
            rows = self.point_layer(rows, view.groups.kept.to(rows.dtype))
        pooled = densify(SparseMap(maxima(view.groups, rows)[:-1], view.groups.cells, view.shape))
        middle = self.middle(pooled)
        levels = self.fine(pooled), self.from_middle(middle), self.from_coarse(self.coarse(middle))
        return view.sample(self.fuse(torch.cat(levels, 1)))


class ResidualBlock(nn.Module):
    def __init__(self, channels: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            ConvUnit(conv3x3(channels, channels, stride)),
            conv3x3(channels, channels),
            BatchNorm(channels),
        )
        self.shortcut = nn.Sequential()
        if stride > 1:
            self.shortcut.append(nn.Conv2d(channels, channels, 1, stride, bias=False))
            self.shortcut.append(BatchNorm(channels))

    def forward(self, features: Tensor) -> Tensor:
        return (self.body(features) + self.shortcut(features)).relu_()
