"""The head of Pillar-OD: every cell under an object predicts that object's box."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pillars.distributed import normaliser
from pillars.errors import require_count
from pillars.grid import Grid
from pillars.heads.anchors import Anchors
from pillars.heads.assigners import FootprintAssigner
from pillars.heads.box_coding import BoxCoder
from pillars.heads.contracts import Assigner, BoxLoss, ClassLoss
from pillars.heads.inputs import across_frames, common_stride, head_widths
from pillars.heads.losses import RARE_LOGIT, FocalLoss, SmoothL1Loss
from pillars.heads.selection import Selection
from pillars.heads.targets import TargetBuilder
from pillars.layers import ConvUnit, conv3x3
from pillars.stages import Head, Level
from pillars.structures import Batch, BoxSlots
from pillars.task import ObjectClass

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


_WEIGHTS, _NMS = asdict(PillarWeights()), asdict(Selection())


class PillarHead(Head):
    """The pillar head: a score and a box for each class at each cell, relative to its usual size.

    channels: the towers' width; by default a sixth of the backbone's, and at least 16.
    layers: the 3x3 layers in each of the two towers, before its last, linear one.
    normalise: divide each class's losses by its positive cells. Otherwise they are summed.
    assigner, class_loss, box_loss: by default `FootprintAssigner()`, `FocalLoss()` and
        `SmoothL1Loss()`.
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
        weights: Mapping[str, float] | None = _WEIGHTS,
        nms: Mapping[str, Any] | None = _NMS,
        assigner: Assigner | None = None,
        class_loss: ClassLoss | None = None,
        box_loss: BoxLoss | None = None,
    ) -> None:
        super().__init__()
        width, channels = head_widths(inputs, channels)
        require_count("head.layers", layers, least=0, most=64)
        self.classes, self.normalise = classes, normalise
        self.priors = Anchors(grid, common_stride(inputs), classes, range(len(classes)))
        self.build_targets: TargetBuilder = TargetBuilder(
            assigner or FootprintAssigner(), [self.priors], every_class=False
        )
        self.class_loss = class_loss or FocalLoss()
        self.box_loss = box_loss or SmoothL1Loss()
        self.coder = BoxCoder("direction", _DIRECTION_OFFSET, velocity)
        self.weights = PillarWeights(**weights or {})
        self.select = Selection(**{**_NMS, **(nms or {})})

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
        targets = self.build_targets(batch)
        boxes, labels = targets.boxes, targets.labels
        if self.normalise:
            counts = boxes.new_zeros(len(self.classes)).index_add(
                0, labels, boxes.new_ones(len(boxes))
            )
            shares = 1 / (normaliser(counts) * len(self.classes))
        else:
            shares = boxes.new_ones(len(self.classes)) / len(batch)

        logits = outputs.logits.float().flatten()
        scores = targets.without_ignored(self.class_loss(logits, targets.scores(logits)))
        residuals, bin_logits = self._regress(outputs.features, targets.anchors)
        pairs = self.coder.pairs(
            residuals, boxes, targets.velocity, targets.priors, self.weights.velocity
        )
        direction = F.cross_entropy(bin_logits, self.coder.bins(boxes), reduction="none")
        terms = {
            "classification": scores.view(-1, len(shares)).sum(0) * shares,
            "box": self.box_loss(pairs) * shares[labels],
            "direction": direction * shares[labels],
        }
        return {name: getattr(self.weights, name) * term.sum() for name, term in terms.items()}

    def decode(self, outputs: PillarOutputs) -> BoxSlots:
        logits, classes = outputs.logits.flatten(1), len(self.classes)
        top = self.select.top(logits[..., None])
        index = across_frames(top, logits.shape[1])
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
