"""The output layers for one class group's anchors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from pillars.heads.anchors import Anchors
from pillars.heads.box_coding import BoxCoder
from pillars.heads.losses import RARE_LOGIT
from pillars.heads.towers import CenterBranch, hidden_layer
from pillars.sparse import Map, project, rows_at


@dataclass(frozen=True, eq=False)
class AnchorOutputs:
    """One branch's class logits, and the features from which boxes are computed on demand."""

    logits: Tensor  # (B, anchors, classes)
    features: Sequence[Map]


class TowerBranch(nn.Module):
    """A branch made like the center head's: two 3x3 layers for the scores, and two for each entry
    of `towers`, which gives that many values per anchor. Joined, they go to the anchors in turn."""

    def __init__(
        self, anchors: Anchors, labels: list[int], width: int, towers: Sequence[int]
    ) -> None:
        super().__init__()
        self.anchors, self.labels = anchors, labels
        outputs = {str(number): anchors.per_cell * count for number, count in enumerate(towers)}
        self.towers = CenterBranch(labels * anchors.per_cell, width, outputs, RARE_LOGIT)

    def forward(self, maps: Sequence[Any]) -> AnchorOutputs:
        outputs = self.towers(maps[0])
        shape = -1, self.anchors.per_frame, len(self.labels)
        return AnchorOutputs(outputs.logits.permute(0, 2, 3, 1).reshape(shape), [outputs.hidden])

    def regress(self, features: Sequence[Any], index: Tensor) -> tuple[Tensor, None]:
        values = self.towers.regress(features[0], index // self.anchors.per_cell)
        return self.anchors.own_values(values, index), None


class AnchorBranch(nn.Module):
    """1x1 convolutions, applied to rows of cells."""

    def __init__(
        self, anchors: Anchors, labels: list[int], width: int, coder: BoxCoder, with_tower: bool
    ) -> None:
        super().__init__()
        self.anchors, self.labels = anchors, labels
        self.tower = hidden_layer(width, width) if with_tower else None
        self.scores = nn.Linear(width, anchors.per_cell * len(labels))
        self.residuals = nn.Linear(width, anchors.per_cell * len(coder.names))
        self.bins = nn.Linear(width, anchors.per_cell * 2) if coder.has_bins else None
        nn.init.constant_(self.scores.bias, RARE_LOGIT)
        nn.init.normal_(self.residuals.weight, std=0.001)
        nn.init.zeros_(self.residuals.bias)

    def forward(self, maps: Sequence[Map]) -> AnchorOutputs:
        if self.tower is not None:
            maps = [self.tower(maps[0])]
        return self.outputs(project(maps, self.scores), maps)

    def outputs(self, logits: Tensor, maps: Sequence[Map]) -> AnchorOutputs:
        """From what `scores` gives at each cell."""
        return AnchorOutputs(logits.reshape(-1, self.anchors.per_frame, len(self.labels)), maps)

    def regress(self, features: Sequence[Map], index: Tensor) -> tuple[Tensor, Tensor | None]:
        """(N,) anchors -> their (N, R) residuals and (N, 2) direction logits, in fp32."""
        cells = index // self.anchors.per_cell
        rows = [rows_at(bev, cells) for bev in features]
        inputs = torch.cat(rows, 1) if len(rows) > 1 else rows[0]
        bins = None if self.bins is None else self.anchors.own_values(self.bins(inputs), index)
        return self.anchors.own_values(self.residuals(inputs), index), bins
