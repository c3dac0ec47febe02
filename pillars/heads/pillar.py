"""The head of Pillar-OD: every cell under an object predicts that object's box."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pillars.distributed import normaliser
from pillars.errors import require_count
from pillars.grid import Grid
from pillars.heads.box_coding import BoxCoder
from pillars.heads.inputs import common_stride, head_widths
from pillars.heads.losses import RARE_LOGIT, focal_loss
from pillars.heads.priors import Priors
from pillars.heads.selection import Selection
from pillars.layers import ConvUnit, conv3x3
from pillars.stages import Head, Level
from pillars.structures import Batch, BoxSlots
from pillars.task import ObjectClass

_FOCAL = (0.25, 2.0)  # alpha, gamma
_SMOOTH_L1_BETA = 1 / 9
_DIRECTION_OFFSET = math.pi / 4  # away from the headings that traffic has


@dataclass(frozen=True, eq=False)
class PillarOutputs:
    """The class logits, and the features from which boxes are computed on demand."""

    logits: Tensor  # (B, H * W, classes)
    features: Tensor  # (B * H * W, C)


@dataclass(frozen=True)
class PillarWeights:
    """A head's `weights` settings."""

    classification: float = 1.0
    box: float = 1.0
    direction: float = 0.2
    velocity: float = 0.2  # within the box term


class PillarHead(Head):
    """A score and a box for each class at each cell, relative to the class's typical size.

    channels: the towers' width; by default a sixth of the backbone's, and at least 16.
    layers: the 3x3 layers in each of the two towers, before its last, linear one.
    normalise: divide each class's losses by its positive cells. Otherwise they are summed.
    """

    def __init__(
        self,
        inputs: Sequence[Level],
        grid: Grid,
        classes: Sequence[ObjectClass],
        velocity: bool = False,
        channels: int | None = None,
        layers: int = 4,
        normalise: bool = True,
        weights: Mapping[str, float] | None = None,
        nms: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        width, channels = head_widths(inputs, channels)
        require_count("head.layers", layers, least=0, most=64)
        self.classes, self.normalise = classes, normalise
        self.priors = Priors(grid, common_stride(inputs), classes, range(len(classes)), [0.0])
        self.coder = BoxCoder("direction", _DIRECTION_OFFSET, velocity)
        self.weights = PillarWeights(**weights or {})
        self.select = Selection(**nms or {})

        self.shared = ConvUnit(conv3x3(width, channels))
        self.class_tower, self.box_tower = _tower(channels, layers), _tower(channels, layers)
        self.scores = nn.Linear(channels, len(classes))
        self.values = nn.Linear(channels, len(classes) * (len(self.coder.names) + 2))
        nn.init.constant_(self.scores.bias, RARE_LOGIT)
        nn.init.normal_(self.values.weight, std=0.001)
        nn.init.zeros_(self.values.bias)

    def forward(self, maps: Sequence[Tensor]) -> PillarOutputs:
        shared = self.shared(torch.cat(tuple(maps), 1))
        for_class, for_box = (
            tower(shared).permute(0, 2, 3, 1) for tower in (self.class_tower, self.box_tower)
        )
        return PillarOutputs(self.scores(for_class).flatten(1, 2), for_box.flatten(0, 2))

    def loss(self, outputs: PillarOutputs, batch: Batch) -> dict[str, Tensor]:
        positives, owners = self.priors.under(batch)
        boxes, labels = batch.boxes[owners], batch.labels[owners]
        if self.normalise:
            counts = labels.bincount(minlength=len(self.classes)).float()
            shares = 1 / (normaliser(counts) * len(self.classes))
        else:
            shares = boxes.new_ones(len(self.classes)) / len(batch)

        logits = outputs.logits.float().flatten()
        focal = focal_loss(logits, False, *_FOCAL)
        focal = focal.index_put((positives,), focal_loss(logits[positives], True, *_FOCAL))
        residuals, bin_logits = self._regress(outputs.features, positives)
        targets = self.coder.encode(boxes, batch.velocity[owners], self.priors.boxes(positives))
        box = self.coder.loss(residuals, targets, _SMOOTH_L1_BETA, self.weights.velocity)
        direction = F.cross_entropy(bin_logits, self.coder.bins(boxes), reduction="none")
        terms = {
            "classification": focal.view(-1, len(shares)).sum(0) * shares,
            "box": box * shares[labels],
            "direction": direction * shares[labels],
        }
        return {name: getattr(self.weights, name) * term.sum() for name, term in terms.items()}

    def decode(self, outputs: PillarOutputs) -> BoxSlots:
        logits, classes = outputs.logits.flatten(1), len(self.classes)
        top = self.select.top(logits[..., None])
        frames = torch.arange(logits.shape[0], device=top.device)[:, None]
        index = (top + frames * logits.shape[1]).flatten()
        boxes = self.coder.decode(*self._regress(outputs.features, index), self.priors.boxes(index))
        scores = logits.gather(1, top).float().sigmoid()
        by_class = scores[..., None] * (top[..., None] % classes == self.priors.kind_labels)
        return self.select(boxes.unflatten(0, top.shape), by_class, range(classes), self.classes)

    def named_axes(self) -> dict[str, tuple[int, list[str]]]:
        names = [kind.name.lower() for kind in self.classes]
        values = [f"{name} {v}" for name in names for v in (*self.coder.names, "front", "back")]
        layers = {"scores": names, "values": values}
        return {f"{k}.{p}": (0, rows) for k, rows in layers.items() for p in ("weight", "bias")}

    def _regress(self, features: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
        """(N,) priors -> their (N, R) residuals and (N, 2) direction logits, in fp32."""
        values = self.values(features.index_select(0, index // self.priors.per_cell).float())
        own = self.priors.own_values(values, index)
        return own[:, :-2], own[:, -2:]


def _tower(channels: int, layers: int) -> nn.Sequential:
    units = (ConvUnit(conv3x3(channels, channels)) for _ in range(layers))
    return nn.Sequential(*units, conv3x3(channels, channels))
