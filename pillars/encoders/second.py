"""SECOND: sparse 3D convolutions over the mean point of each voxel."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pillars.encoders.caps import Caps
from pillars.encoders.pooling import group_voxels, kept_only, means
from pillars.encoders.sparse_layers import (
    HALVING,
    STRIDE,
    Features,
    SparseUnit,
    refined,
    require_stages,
)
from pillars.errors import require_count
from pillars.grid import Grid
from pillars.sparse import SparseMap
from pillars.sparse.layout import Window
from pillars.sparse.sites import Sites
from pillars.stages import Encoder, Level

_UNPADDED, _POINTWISE = Window(3, 2, 0), Window(1, 1, 0)


class SecondEncoder(Encoder):
    """refine: voxels to a pillar's side. The output's cells are 8 voxels wide.
    slices: voxels to the grid's height.
    channels: the widths of the four stages. The last layer doubles the last.
    submanifold: the submanifold layers in each stage.
    max_points: per voxel, the first to arrive.
    """

    has_static_shapes = False
    capped_points: Tensor

    def __init__(
        self,
        grid: Grid,
        fields: Sequence[str],
        refine: int = 4,
        slices: int = 40,
        channels: Sequence[int] = (16, 32, 64, 64),
        submanifold: Sequence[int] = (2, 2, 3, 3),
        max_points: int | None = None,
    ) -> None:
        super().__init__()
        require_count("encoder.slices", slices, least=24, most=256)
        require_stages(channels)
        self.grid, self.slices, self.fields = refined(grid, refine), slices, list(fields)
        self.caps = Caps(max_points, rule="first")
        self.first = SparseUnit(len(fields), channels[0], axes=3)
        self.layers, depth = nn.Sequential(), slices + 1  # its code adds an empty slice on top
        for stage, (width, count) in enumerate(zip(channels, submanifold, strict=True)):
            require_count("encoder.submanifold", count, most=64)
            if stage:
                windows = _UNPADDED if stage == 3 else HALVING, HALVING, HALVING
                self.layers.append(SparseUnit(channels[stage - 1], width, windows=windows))
                depth = windows[0].positions(depth)
            self.layers.extend(SparseUnit(width, width, axes=3) for _ in range(not stage, count))
        self.layers.append(
            SparseUnit(width, 2 * width, windows=(_UNPADDED, _POINTWISE, _POINTWISE))
        )
        self.outputs = (Level(2 * width * _UNPADDED.positions(depth), STRIDE // refine),)
        self.register_buffer("capped_points", torch.tensor(0), persistent=False)

    def forward(self, points: Tensor, frames: Tensor, batch_size: int) -> tuple[SparseMap]:
        with torch.autocast(points.device.type, enabled=False):  # bf16 would round coordinates
            features = self.first(self.voxel_features(points, frames, batch_size))
        rows, sites = self.layers(features)
        _, depth, height, width = sites.shape
        layers, within = sites.keys // (height * width), sites.keys % (height * width)
        cells, owners = (layers // depth * height * width + within).unique(return_inverse=True)
        stacked = rows.new_zeros(len(cells), depth, rows.shape[1])
        stacked = stacked.index_put((owners, layers % depth), rows)
        return (SparseMap(stacked.flatten(1), cells, (batch_size, height, width)),)

    def voxel_features(self, points: Tensor, frames: Tensor, batch_size: int) -> Features:
        depth = self.slices + 1
        voxels = group_voxels(points, frames, batch_size, self.grid, self.slices, self.caps, depth)
        self.capped_points.add_(voxels.capped)
        shape = batch_size, depth, self.grid.height, self.grid.width
        return means(voxels, kept_only(voxels, points))[:-1], Sites(voxels.cells, shape)

    def named_axes(self) -> dict[str, tuple[int, list[str]]]:
        return {"first.weight": (1, self.fields)}
