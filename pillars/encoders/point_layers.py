"""The layers that every point passes through alike."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from pillars.errors import require_count
from pillars.layers.norm import BatchNorm


class PointLayer(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs, bias=False)
        self.norm = BatchNorm(outputs, relu=True)

    def forward(self, rows: Tensor, counts: Tensor | None, defer_relu: bool = False) -> Tensor:
        return self.norm(self.linear(rows), counts, defer_relu)


class PooledLayers(nn.ModuleList):
    """One layer per width in `channels`. Each but the last spends half of it on the maximum over
    the point's pillar or voxel."""

    def __init__(self, inputs: int, channels: Sequence[int]) -> None:
        for width in channels or [0]:
            require_count("encoder.channels", width, least=2, most=4096)
        halves = [width // 2 for width in channels[:-1]]
        widths = [inputs, *(2 * half for half in halves)]
        super().__init__(map(PointLayer, widths, [*halves, channels[-1]]))

    def forward(
        self, rows: Tensor, counts: Tensor | None, owners: Tensor, pool: Callable[[Tensor], Tensor]
    ) -> Tensor:
        """(N, F) rows, how often each counts, and the (N,) group of each -> (P, C)."""
        *inner, last = self
        for layer in inner:
            rows = layer(rows, counts)
            rows = torch.cat([rows, pool(rows).index_select(0, owners)], 1)
        return pool(last(rows, counts, defer_relu=True)).relu()
