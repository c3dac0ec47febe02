"""The encoder of PillarNet: fine pillars, then a sparse 2D ResNet-18."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from pillars.encoders.pillar import PillarEncoder
from pillars.encoders.sparse_layers import (
    HALVING,
    STRIDE,
    SparseResidual,
    SparseUnit,
    refined,
    require_stages,
)
from pillars.errors import require_count
from pillars.grid import Grid
from pillars.sparse import SparseMap
from pillars.sparse.sites import Sites
from pillars.stages import Encoder, Level


class PillarNetEncoder(Encoder):
    """refine: fine pillars to a pillar's side. The output's cells are 8 fine pillars wide.
    channels: the widths of the four stages.
    blocks: the residual blocks in each.
    """

    has_static_shapes = False

    def __init__(
        self,
        grid: Grid,
        fields: Sequence[str],
        refine: int = 4,
        channels: Sequence[int] = (32, 64, 128, 256),
        blocks: int = 2,
    ) -> None:
        super().__init__()
        require_stages(channels)
        require_count("encoder.blocks", blocks, most=32)
        decorations = ("pillar_xy", "pillar_z", "xyz", "fields")
        self.pillars = PillarEncoder(
            refined(grid, refine), fields, decorations, channels[:1], balanced=False
        )
        openers = [
            SparseUnit(channels[0], channels[0]),
            *(SparseUnit(*pair, windows=(HALVING, HALVING)) for pair in pairwise(channels)),
        ]
        self.stages = nn.Sequential()
        for opener, width in zip(openers, channels, strict=True):
            self.stages.append(
                nn.Sequential(opener, *(SparseResidual(width) for _ in range(blocks)))
            )
        self.outputs = (Level(channels[-1], STRIDE // refine),)

    def forward(self, points: Tensor, frames: Tensor, batch_size: int) -> tuple[SparseMap]:
        (bev,) = self.pillars(points, frames, batch_size)
        rows, sites = self.stages((bev.features, Sites(bev.cells, bev.shape)))
        return (SparseMap(rows, sites.keys, sites.shape),)

    def named_axes(self) -> dict[str, tuple[int, list[str]]]:
        return {f"pillars.{name}": axis for name, axis in self.pillars.named_axes().items()}
