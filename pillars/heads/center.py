"""The anchor-free head of CenterPoint."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor, nn

from pillars.distributed import normaliser
from pillars.errors import InputError
from pillars.geometry.overlap import paired_iou
from pillars.grid import Grid
from pillars.heads.anchors import Anchors
from pillars.heads.assigners import GaussianAssigner
from pillars.heads.center_coding import CenterCoder
from pillars.heads.contracts import Assigner, BoxLoss, BoxPairs, ClassLoss, without_ignored
from pillars.heads.inputs import common_stride, head_widths
from pillars.heads.losses import GaussianFocalLoss, SmoothL1Loss, distance_iou_loss, known_errors
from pillars.heads.selection import Selection
from pillars.heads.towers import CenterBranch, CenterOutputs, hidden_layer
from pillars.sparse import Map, join
from pillars.stages import Head, Level
from pillars.structures import Batch, BoxSlots
from pillars.task import ObjectClass, class_groups


@dataclass(frozen=True)
class CenterWeights:
    """A head's `weights` settings."""

    heatmap: float = 1.0
    box: float = 2.0
    velocity: float = 0.2  # within the box term
    iou: float = 1.0
    diou: float = 0.0


_WEIGHTS, _NMS = asdict(CenterWeights()), asdict(Selection(candidates=500))


class CenterHead(Head):
    """The center head: a heatmap of object centres per class group, with a box at each peak.

    channels: the hidden width; by default a sixth of the backbone's, and at least 16.
    grouped: give each class group its own branch. Otherwise all the classes share one.
    rectify: if above 0, also predict each box's IoU, and report
        score ** (1 - rectify) * IoU ** rectify.
    assigner, class_loss, box_loss: by default `GaussianAssigner(min_overlap, min_radius)`,
        `GaussianFocalLoss()` and plain L1.
    """

    takes_compact = True

    def __init__(
        self,
        inputs: Sequence[Level],
        grid: Grid,
        classes: Sequence[ObjectClass],
        velocity: bool = False,
        channels: int | None = None,
        rectify: float = 0.0,
        min_overlap: float = 0.1,
        min_radius: int = 2,
        weights: Mapping[str, float] | None = _WEIGHTS,
        nms: Mapping[str, Any] | None = _NMS,
        grouped: bool = True,
        assigner: Assigner | None = None,
        class_loss: ClassLoss | None = None,
        box_loss: BoxLoss | None = None,
    ) -> None:
        super().__init__()
        width, channels = head_widths(inputs, channels)
        if not 0 <= rectify <= 1:
            raise InputError(f"head.rectify must be from 0 to 1, not {rectify}.")
        self.classes, self.rectify = classes, rectify
        self.coder = CenterCoder(grid, common_stride(inputs))
        self.assigner = assigner or GaussianAssigner(min_overlap, min_radius)
        self.class_loss = class_loss or GaussianFocalLoss()
        self.box_loss = box_loss or SmoothL1Loss(beta=0)
        self.weights = CenterWeights(**weights or {})
        self.select = Selection(**{**_NMS, **(nms or {})})
        self.value_weights = [1.0] * 8 + [self.weights.velocity] * 2 * velocity

        towers = {"offset": 2, "z": 1, "size": 3, "heading": 2, "velocity": 2 * velocity}
        towers["iou"] = int(rectify > 0)
        towers = {name: outputs for name, outputs in towers.items() if outputs}
        self.shared = hidden_layer(width, channels)
        groups = class_groups(classes) if grouped else [list(range(len(classes)))]
        self.branches: Any = nn.ModuleList(CenterBranch(own, channels, towers) for own in groups)
        self.priors: Any = nn.ModuleList(
            Anchors(grid, self.coder.stride, classes, own) for own in groups
        )

    def forward(self, maps: Sequence[Map]) -> list[CenterOutputs]:
        shared = self.shared(join(maps))
        return [branch(shared) for branch in self.branches]

    def loss(self, outputs: Sequence[CenterOutputs], batch: Batch) -> dict[str, Tensor]:
        groups = zip(self.branches, self.priors, outputs, strict=True)
        parts = [self._branch_losses(*group, batch) for group in groups]
        return {
            name: getattr(self.weights, name) * torch.stack([part[name] for part in parts]).sum()
            for name in parts[0]
        }

    def decode(self, outputs: Sequence[CenterOutputs]) -> BoxSlots:
        slots = []
        for branch, output in zip(self.branches, outputs, strict=True):
            size, classes, height, width = output.logits.shape
            logits = output.logits.flatten(1)
            index = self.select.top(logits[..., None])
            frames = torch.arange(size, device=index.device)[:, None]
            cells = (frames * height * width + index % (height * width)).flatten()
            values = branch.regress(output.hidden, cells)
            boxes = self.coder.decode(cells, values[:, : len(self.value_weights)])
            scores = logits.gather(1, index).float().sigmoid()
            if self.rectify:
                iou = ((values[:, -1].view_as(scores) + 1) / 2).clamp(0, 1)
                rectified = scores ** (1 - self.rectify) * iou**self.rectify
                scores = rectified * (scores > self.select.score_threshold)
            own = index[..., None] // (height * width) == torch.arange(classes, device=index.device)
            by_class = scores[..., None] * own
            slots.append(
                self.select(boxes.unflatten(0, index.shape), by_class, branch.labels, self.classes)
            )
        return BoxSlots.join(slots)

    def named_axes(self) -> dict[str, tuple[int, list[str]]]:
        return {
            f"branches.{number}.heatmap.1.{parameter}": (
                0,
                [self.classes[label].name.lower() for label in branch.labels],
            )
            for number, branch in enumerate(self.branches)
            for parameter in ("weight", "bias")
        }

    def _branch_losses(
        self, branch: CenterBranch, priors: Anchors, output: CenterOutputs, batch: Batch
    ) -> dict[str, Tensor]:
        matches = self.assigner(priors, batch)
        cells, boxes = matches.positives // priors.per_cell, batch.boxes[matches.boxes]
        values, count = branch.regress(output.hidden, cells), len(self.value_weights)
        targets = self.coder.encode(cells, boxes, batch.velocity[matches.boxes])
        pairs = BoxPairs(
            known_errors(values[:, :count], targets[:, :count]),
            values.new_tensor(self.value_weights),
            boxes,
            lambda: self.coder.decode(cells, values[:, :8]),
        )
        logits = output.logits.float().permute(0, 2, 3, 1).flatten()
        heatmap = matches.score_targets(logits, lambda prior, _: prior)
        peaks, positives = normaliser(
            torch.stack([(heatmap == 1).sum(), cells.new_tensor(len(cells))])
        )
        terms = {
            "heatmap": without_ignored(self.class_loss(logits, heatmap), matches).sum() / peaks,
            "box": self.box_loss(pairs).sum() / positives,
        }
        if self.weights.diou:
            terms["diou"] = distance_iou_loss(pairs.predicted, boxes).sum() / positives
        if self.rectify:
            iou = paired_iou(pairs.predicted.detach(), boxes, volume=True)
            terms["iou"] = (values[:, -1] - (2 * iou - 1)).abs().sum() / positives
        return terms
