"""`ConvUnit`s for an exported graph that skips empty ground."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pillars.export.graph_map import GraphMap, positions
from pillars.layers import ConvUnit
from pillars.network import Network
from pillars.sparse import Map, bases
from pillars.sparse.compact_map import is_pointwise, pointwise_weight
from pillars.sparse.convolution import by_tap
from pillars.sparse.layout import Ground, Window, convolved_ground, upsampled_ground
from pillars.stages import Stage

_TILE = 4
_LEAST_CHANNELS = 64  # with fewer, moving the tiles costs more than it saves


class GraphUnit(nn.Module):
    """Gathers each live cell's neighbours, and multiplies. `window` is that of the unit."""

    def __init__(self, unit: ConvUnit, window: Window) -> None:
        super().__init__()
        conv = unit.folded().conv.requires_grad_(False)
        assert conv.bias is not None
        pointwise = is_pointwise(conv, window)
        self.window, self.factor = (Window(1, 1, 0), window.stride) if pointwise else (window, 1)
        weight = pointwise_weight(conv) if pointwise else by_tap(conv.weight)
        self.weight = nn.Parameter(weight.contiguous(), False)
        self.bias = nn.Parameter(conv.bias.repeat(self.factor**2), False)
        self.arrays, self.channels = (self.weight.numpy(), self.bias.numpy()), conv.out_channels

    def forward(self, bev: Map) -> GraphMap:
        bev = GraphMap.of(bev)
        ground, neighbours = convolved_ground(bev.ground, self.window)
        inputs = np.pad(bev.ground_rows, [(0, 1), (0, 0)])[neighbours].reshape(ground.count, -1)
        ground_rows = (inputs @ self.arrays[0].T + self.arrays[1]).clip(0)
        size, stride, padding = self.window
        live = F.max_pool2d(F.pad(bev.live(), [padding] * 4), size, stride)
        return self._upsampled(self._convolved(bev, live, ground, ground_rows))

    def _convolved(
        self, bev: GraphMap, live: Tensor, ground: Ground, ground_rows: np.ndarray
    ) -> GraphMap:
        cells = positions(live)
        neighbours = _window_entries(bev.index, cells, self.window, live.shape[2:])
        rows = bev.gathered(neighbours).view(-1, self.weight.shape[1])
        rows = F.linear(rows, self.weight, self.bias).relu()
        return bev.on_ground(rows, cells, ground, ground_rows)

    def _upsampled(self, bev: GraphMap) -> GraphMap:
        if (factor := self.factor) == 1:
            return bev
        ground = upsampled_ground(bev.ground, factor)
        return GraphMap(
            bev.rows.view(-1, self.channels),
            _spread(bev.index * factor**2, torch.arange(factor**2, dtype=torch.int32), factor),
            ground,
            bev.ground_rows.reshape(-1, self.channels),
        )


class TiledUnit(GraphUnit):
    """A 3x3 layer in Winograd's basis, with a quarter of the multiplications."""

    enter: Tensor
    spread: Tensor
    leave: Tensor

    def __init__(self, unit: ConvUnit, window: Window) -> None:
        super().__init__(unit, window)
        for name, basis in zip(("enter", "spread", "leave"), bases.of(_TILE), strict=True):
            self.register_buffer(name, torch.from_numpy(np.kron(basis, basis)).float())
        self.weight = nn.Parameter(self.weight.T.reshape(9, -1), False)

    def _convolved(
        self, bev: GraphMap, live: Tensor, ground: Ground, ground_rows: np.ndarray
    ) -> GraphMap:
        elements, (height, width) = len(self.enter), ground.index.shape
        mask = F.max_pool2d(F.pad(live, [0, -width % _TILE, 0, -height % _TILE]), _TILE)
        tiles = positions(mask)
        window = Window(_TILE + 2, _TILE, self.window.padding)
        rows = bev.gathered(_window_entries(bev.index, tiles, window, mask.shape[2:]).T)
        rows = (self.enter @ rows.view(elements, -1)).view(elements, -1, bev.shape[1])
        rows = rows @ (self.spread @ self.weight).view(elements, -1, self.channels)
        rows = (self.leave @ rows.view(elements, -1)).view(-1, self.channels)
        # The rows hold the first cell of every tile, then the second, and so on.
        numbers = torch.arange(tiles.shape[0], dtype=torch.int32) + ground.count
        firsts = torch.zeros(mask.numel(), dtype=torch.int32).scatter(0, tiles, numbers)
        steps = torch.arange(_TILE**2, dtype=torch.int32) * tiles.shape[0]
        index = _spread(firsts.view(mask[:, 0].shape), steps, _TILE)[:, :height, :width]
        index = torch.where(live[:, 0] > 0, index, torch.from_numpy(ground.index))
        return GraphMap((rows + self.bias).relu(), index, ground, ground_rows)


def skipping_ground(network: Network, tiled: bool = True) -> Network:
    """A copy to export, whose stages skip empty ground where they do so in PyTorch."""

    def convert(stage: Stage, unit: ConvUnit) -> nn.Module:
        skips = network.backbone.takes_compact and stage.takes_compact
        return graph_unit(unit, tiled) if skips else unit.folded()

    converted = network.with_units(convert)
    if network.backbone.takes_compact:
        converted.backbone_input = GraphMap.of
    return converted


def graph_unit(unit: ConvUnit, tiled: bool = True) -> nn.Module:
    """The form of a unit that ONNX Runtime runs fastest."""
    if (window := unit.window()) is None:
        return unit.folded()
    is_wide = min(unit.conv.in_channels, unit.conv.out_channels) >= _LEAST_CHANNELS
    kind = TiledUnit if tiled and is_wide and window[:2] == (3, 1) else GraphUnit
    return kind(unit, window)


def _window_entries(index: Tensor, places: Tensor, window: Window, shape: torch.Size) -> Tensor:
    """(L,) places among the windows, `shape` to a frame -> the (L, size * size) entries of
    (B, H, W) `index` in them, and -1 outside it."""
    size, stride, padding = window
    below, right = (
        max((count - 1) * stride + size - side - padding, 0)
        for count, side in zip(shape, index.shape[1:], strict=True)
    )
    index = F.pad(index, [padding, right, padding, below], value=-1)
    _, height, width = index.shape
    starts = places * stride + places // shape[1] * ((width - shape[1]) * stride)
    starts = starts + places // shape.numel() * ((height - shape[0] * stride) * width)
    taps = torch.from_numpy(np.add.outer(np.arange(size) * width, np.arange(size)).ravel())
    return index.flatten().gather(0, (starts[:, None] + taps).flatten()).view(-1, size * size)


def _spread(firsts: Tensor, steps: Tensor, side: int) -> Tensor:
    """Each of (B, H, W) `firsts` becomes a square of itself plus the (side * side,) `steps`."""
    squares = firsts[:, :, None, :, None] + steps.view(side, 1, side)
    return squares.reshape(firsts.shape[0], firsts.shape[1] * side, -1)
