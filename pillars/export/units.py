"""`ConvUnit`s as matrix products, where ONNX Runtime is faster so."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pillars.layers import ConvUnit
from pillars.sparse import bases
from pillars.sparse.compact_map import pointwise_weight
from pillars.sparse.layout import Layout, Window, tiles_of

_TILE = 4
_LEAST_CHANNELS = 128  # with fewer, moving the tiles costs more than it saves


class _Upsampler(nn.Module):
    """A transposed convolution as a matrix product, which ONNX Runtime does in half the time."""

    def __init__(self, conv: nn.ConvTranspose2d) -> None:
        super().__init__()
        assert conv.bias is not None
        self.factor = conv.stride[0]
        self.weight = nn.Parameter(pointwise_weight(conv).contiguous())
        self.bias = nn.Parameter(conv.bias.repeat(self.factor**2))

    def forward(self, bev: Tensor) -> Tensor:
        batch_size, _, height, width = bev.shape
        rows = F.linear(bev.permute(0, 2, 3, 1).flatten(0, 2), self.weight, self.bias).relu()
        lines = rows.view(batch_size * height, width, self.factor, -1).transpose(1, 2)
        cells = lines.reshape(batch_size, height * self.factor, width * self.factor, -1)
        return cells.permute(0, 3, 1, 2)


class _Tiled(nn.Module):
    """A 3x3 convolution in Winograd's basis, with a quarter of the multiplications."""

    enter: Tensor
    spread: Tensor
    leave: Tensor

    def __init__(self, conv: Any) -> None:
        super().__init__()
        for name, basis in zip(("enter", "spread", "leave"), bases.of(_TILE), strict=True):
            self.register_buffer(name, torch.from_numpy(np.kron(basis, basis)).float())
        self.taps = nn.Parameter(conv.weight.permute(2, 3, 1, 0).reshape(9, -1))
        self.bias = conv.bias

    def forward(self, bev: Tensor) -> Tensor:
        batch_size, channels, height, width = bev.shape
        cells = np.arange(batch_size * height * width)
        layout = Layout.of(cells, (batch_size, height, width))
        sources, targets = tiles_of(layout.index, layout, Window(3, 1, 1), _TILE)
        rows = F.pad(bev.permute(0, 2, 3, 1).flatten(0, 2), (0, 0, 0, 1))  # the last is row -1
        tiles = F.embedding(torch.from_numpy(sources.T % len(rows)).flatten(), rows)
        tiles = (self.enter @ tiles.view(len(self.enter), -1)).view(len(self.enter), -1, channels)
        products = tiles @ (self.spread @ self.taps).view(len(self.enter), channels, -1)
        outputs = (self.leave @ products.flatten(1)).view(-1, len(self.bias))
        order = torch.from_numpy(targets.T.ravel().argsort()[-len(cells) :])
        rows = (F.embedding(order, outputs) + self.bias).relu()
        return rows.view(batch_size, height, width, -1).permute(0, 3, 1, 2)


def for_the_cpu(_: object, unit: ConvUnit) -> nn.Module:
    """The form of a unit that ONNX Runtime runs fastest."""
    window, folded = unit.window(), unit.folded()
    conv = folded.conv
    if window is not None and isinstance(conv, nn.ConvTranspose2d):
        return _Upsampler(conv)
    if window == (3, 1, 1) and min(conv.in_channels, conv.out_channels) >= _LEAST_CHANNELS:
        return _Tiled(conv)
    return folded
