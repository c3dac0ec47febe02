"""The towers of CenterPoint: two 3x3 layers for the scores, and two for each part of a box."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pillars.device import constant
from pillars.layers import ConvUnit, conv3x3
from pillars.sparse import Map, densify, rows_at


@dataclass(frozen=True, eq=False)
class CenterOutputs:
    """One branch's heatmap, and the hidden maps from which boxes are computed on demand."""

    logits: Tensor  # (B, classes, H, W)
    hidden: Map  # (B, towers * channels, H, W)


class CenterBranch(nn.Module):
    """One group's towers. The regression towers run side by side as one wide layer, since their
    BatchNorm needs whole maps; their last layers run only at the cells that are asked for."""

    def __init__(
        self, labels: list[int], channels: int, towers: Mapping[str, int], bias: float = -2.19
    ) -> None:
        super().__init__()
        self.labels = labels
        logits = nn.Conv2d(channels, len(labels), 3, padding=1)
        assert logits.bias is not None
        nn.init.constant_(logits.bias, bias)  # by default, every score starts at 0.1
        self.heatmap = nn.Sequential(hidden_layer(channels, channels), logits)
        self.hidden = hidden_layer(channels, channels * len(towers))
        self.finals: Any = nn.ModuleDict(
            {name: nn.Linear(9 * channels, outputs) for name, outputs in towers.items()}
        )

    def forward(self, shared: Map) -> CenterOutputs:
        tower, logits = self.heatmap
        return CenterOutputs(logits(densify(tower(shared))), self.hidden(shared))

    def maps(self, hidden: Tensor) -> dict[str, Tensor]:
        """What `regress` gives, at every cell -> a (B, values, H, W) map for each tower."""
        width = hidden.shape[1] // len(self.finals)
        return {
            name: F.conv2d(
                hidden.narrow(1, number * width, width),
                layer.weight.unflatten(1, (3, 3, -1)).movedim(3, 1),
                layer.bias,
                padding=1,
            )
            for number, (name, layer) in enumerate(self.finals.items())
        }

    def regress(self, hidden: Any, cells: Tensor) -> Tensor:
        """The towers' final 3x3 convolutions at (N,) cells -> (N, values), in fp32."""
        height, width = hidden.shape[2:]
        dy, dx = constant([(-1, -1, -1, 0, 0, 0, 1, 1, 1), (-1, 0, 1) * 3], cells)
        y, x = cells[:, None] // width % height + dy, cells[:, None] % width + dx
        on_map = (y >= 0) & (y < height) & (x >= 0) & (x < width)
        patches = rows_at(hidden, (cells[:, None] + dy * width + dx) * on_map)
        by_tower = (patches * on_map[..., None]).unflatten(2, (len(self.finals), -1))
        towers = by_tower.permute(2, 0, 1, 3).flatten(2).unbind(0)
        layers = zip(self.finals.values(), towers, strict=True)
        return torch.cat([layer(tower) for layer, tower in layers], 1)


def hidden_layer(inputs: int, outputs: int) -> ConvUnit:
    return ConvUnit(conv3x3(inputs, outputs), eps=1e-5, momentum=0.1)
