"""VoxelNet: voxel feature encoding layers, then dense 3D convolutions that flatten the height."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn

from pillars.encoders.caps import Caps
from pillars.encoders.point_layers import PooledLayers
from pillars.encoders.pooling import group_voxels, kept_only, maxima, means
from pillars.errors import require_count
from pillars.grid import Grid
from pillars.layers.norm import BatchNorm
from pillars.sparse import SparseMap, densify
from pillars.stages import Encoder, Level

_MIDDLE = ((2, 1), (1, 0), (2, 1))  # each convolution's stride and padding along z


class VoxelNetEncoder(Encoder):
    """slices: voxels per pillar.
    channels: the widths of the VFE layers, each of which spends half on the pooled vector, and
        last that of the layer whose maximum is the voxel's feature.
    middle_channels: the width of the three 3D convolutions.
    max_points: per voxel, chosen as by `Caps`' random rule.
    """

    capped_points: Tensor

    def __init__(
        self,
        grid: Grid,
        fields: Sequence[str],
        slices: int = 10,
        channels: Sequence[int] = (32, 128, 128),
        middle_channels: int = 64,
        max_points: int | None = None,
    ) -> None:
        super().__init__()
        require_count("encoder.slices", slices, least=5, most=128)
        require_count("encoder.middle_channels", middle_channels, most=1024)
        self.grid, self.slices, self.caps = grid, slices, Caps(max_points)
        self.feature_names = [*fields, "cluster_x", "cluster_y", "cluster_z"]
        self.layers = PooledLayers(len(self.feature_names), channels)
        self.middle, width, depth = nn.Sequential(), channels[-1], slices
        for stride, padding in _MIDDLE:
            conv = nn.Conv3d(width, middle_channels, 3, (stride, 1, 1), (padding, 1, 1), bias=False)
            self.middle.append(nn.Sequential(conv, BatchNorm(middle_channels, relu=True)))
            width, depth = middle_channels, (depth + 2 * padding - 3) // stride + 1
        self.outputs = (Level(width * depth, 1),)
        self.register_buffer("capped_points", torch.tensor(0), persistent=False)

    def forward(self, points: Tensor, frames: Tensor, batch_size: int) -> tuple[Tensor]:
        volume = densify(self.voxel_features(points, frames, batch_size))
        volume = self.middle(volume.unflatten(0, (batch_size, self.slices)).transpose(1, 2))
        return (volume.permute(0, 3, 4, 2, 1).flatten(3).permute(0, 3, 1, 2),)

    def voxel_features(self, points: Tensor, frames: Tensor, batch_size: int) -> SparseMap:
        """-> a map for each slice of each frame."""
        height, width = self.grid.height, self.grid.width
        voxels = group_voxels(points, frames, batch_size, self.grid, self.slices, self.caps)
        self.capped_points.add_(voxels.capped)
        points, counts = kept_only(voxels, points), voxels.kept.to(points.dtype)
        rows = torch.cat([points, points[:, :3] - means(voxels, points[:, :3])[voxels.of_point]], 1)
        with torch.autocast(points.device.type, enabled=False):  # bf16 would round coordinates
            pooled = self.layers(rows, counts, voxels.of_point, partial(maxima, voxels))
        return SparseMap(pooled[:-1], voxels.cells, (batch_size * self.slices, height, width))

    def named_axes(self) -> dict[str, tuple[int, list[str]]]:
        return {"layers.0.linear.weight": (1, self.feature_names)}
