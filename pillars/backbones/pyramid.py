"""The backbone of PointPillars: blocks of falling resolution, each brought back to one stride."""

from collections.abc import Sequence

from torch import Tensor, nn

from pillars.errors import InputError, require_count
from pillars.layers import ConvUnit, conv3x3
from pillars.sparse import SparseMap
from pillars.stages import Backbone, Level


class PyramidBackbone(Backbone):
    """Per block: its width, its number of 3x3 convolutions, and the stride of the first.

    Each block's map is resampled to `output_stride` with `output_channels`. The maps are not
    concatenated: a head with 1x1 kernels can sum over them instead.
    """

    takes_sparse = True

    def __init__(
        self,
        inputs: Sequence[Level],
        channels: Sequence[int] = (64, 128, 256),
        layers: Sequence[int] = (4, 6, 6),
        strides: Sequence[int] = (2, 2, 2),
        output_channels: int = 128,
        output_stride: int = 2,
    ) -> None:
        super().__init__()
        if not 0 < len(channels) == len(layers) == len(strides) <= 8:
            raise InputError("backbone.channels, layers and strides need one entry per block.")
        require_count("backbone.output_channels", output_channels, most=4096)
        require_count("backbone.output_stride", output_stride, most=64)
        self.blocks, self.resamplers = nn.ModuleList(), nn.ModuleList()
        previous, stride = inputs[-1].channels, inputs[-1].stride
        for width, depth, step in zip(channels, layers, strides, strict=True):
            require_count("backbone.channels", width, most=4096)
            require_count("backbone.layers", depth, most=64)
            require_count("backbone.strides", step, most=8)
            convs = [
                conv3x3(previous, width, step),
                *(conv3x3(width, width) for _ in range(1, depth)),
            ]
            previous, stride = width, stride * step
            self.blocks.append(nn.Sequential(*map(ConvUnit, convs)))
            self.resamplers.append(_resampler(Level(width, stride), output_channels, output_stride))
        self.coarsest_stride = max(stride, output_stride)
        self.outputs = (Level(output_channels, output_stride),) * len(channels)

    def forward(self, maps: Sequence[Tensor | SparseMap]) -> tuple[Tensor, ...]:
        bev, outputs = maps[-1], []
        for block, resampler in zip(self.blocks, self.resamplers, strict=True):
            bev = block(bev)
            outputs.append(resampler(bev))
        return tuple(outputs)


def _resampler(level: Level, channels: int, stride: int) -> ConvUnit:
    factor, remainder = divmod(max(level.stride, stride), min(level.stride, stride))
    if remainder:
        raise InputError(
            f"backbone.output_stride={stride} must be a factor or a multiple of each block's"
            f" stride, but one block has {level.stride}."
        )
    kind = nn.ConvTranspose2d if level.stride > stride else nn.Conv2d
    return ConvUnit(kind(level.channels, channels, factor, factor, bias=False))
