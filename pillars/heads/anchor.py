"""The single-shot anchor head of PointPillars."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pillars.distributed import normaliser
from pillars.errors import InputError, require_choice
from pillars.geometry.overlap import paired_iou
from pillars.grid import Grid
from pillars.heads.anchor_branches import AnchorBranch, AnchorOutputs, TowerBranch
from pillars.heads.anchors import Anchors
from pillars.heads.assigners import MaxIouAssigner
from pillars.heads.box_coding import BoxCoder
from pillars.heads.contracts import Assigner, BoxLoss, ClassLoss, without_ignored
from pillars.heads.inputs import common_stride
from pillars.heads.losses import FocalLoss, SmoothL1Loss, overlap_loss
from pillars.heads.placement import Placement
from pillars.heads.selection import Selection
from pillars.layers import ConvUnit, conv3x3
from pillars.sparse import Map, join
from pillars.stages import Head, Level
from pillars.structures import Batch, BoxSlots
from pillars.task import ObjectClass, class_groups


@dataclass(frozen=True)
class AnchorWeights:
    """A head's `weights` settings."""

    classification: float = 1.0
    box: float = 2.0
    direction: float = 0.2
    velocity: float = 0.2  # within the box term
    negatives: float = 1.0  # within the classification term


_WEIGHTS, _NMS = asdict(AnchorWeights()), asdict(Selection(iou=0.01))


class AnchorHead(Head):
    """The anchor head. It scores every anchor, and regresses boxes only where they are needed.

    grouped: give each class group its own branch. Otherwise every anchor scores every class.
    channels: if set, a shared 3x3 layer of this width comes first, and one more in each branch.
    towers: with `channels`, see `TowerBranch`.
    anchors: [z, length, width, height] of anchors that belong to no class. One list for all the
        backbone's maps, or one for each, which then has a branch of its own.
    anchor_range, anchors_to_edges: see `Placement`.
    heading, direction_offset: see `BoxCoder`.
    normalise: divide the losses by the positives of each `frame`, or of the whole `batch`.
    scores_overlap: teach a positive to score by how well its box fits, so that NMS keeps the best.
    assigner, class_loss, box_loss: by default `MaxIouAssigner(match_any_class,
        best_needs_overlap)`, `FocalLoss(focal_alpha, focal_gamma)` and
        `SmoothL1Loss(smooth_l1_beta)`.
    """

    takes_compact = True

    def __init__(
        self,
        inputs: Sequence[Level],
        grid: Grid,
        classes: Sequence[ObjectClass],
        yaws: Sequence[float] = (0.0, 1.57),
        velocity: bool = False,
        grouped: bool = False,
        channels: int | None = None,
        match_any_class: bool = False,
        best_needs_overlap: bool = False,
        heading: str = "direction",
        direction_offset: float = 0.78539,
        normalise: str = "frame",
        focal_alpha: float = 0.25,
        focal_gamma: float = 2.0,
        smooth_l1_beta: float = 1 / 9,
        weights: Mapping[str, float] | None = _WEIGHTS,
        nms: Mapping[str, Any] | None = _NMS,
        towers: Sequence[int] | None = None,
        anchors: Sequence[Sequence[Sequence[float]]] | None = None,
        anchor_range: Sequence[float] | None = None,
        anchors_to_edges: bool = False,
        scores_overlap: bool = False,
        assigner: Assigner | None = None,
        class_loss: ClassLoss | None = None,
        box_loss: BoxLoss | None = None,
    ) -> None:
        super().__init__()
        require_choice("head.normalise", normalise, ("frame", "batch"))
        self.classes = classes
        self.coder = BoxCoder(heading, direction_offset, velocity)
        self.assigner = assigner or MaxIouAssigner(match_any_class, best_needs_overlap)
        self.class_loss = class_loss or FocalLoss(focal_alpha, focal_gamma)
        self.box_loss = box_loss or SmoothL1Loss(smooth_l1_beta)
        self.normalise, self.scores_overlap = normalise, scores_overlap
        if scores_overlap:  # that loss lifts the scores of false boxes too
            self.prelabel_threshold = 0.5
        self.weights = AnchorWeights(**weights or {})
        self.select = Selection(**{**_NMS, **(nms or {})})

        self.shares_anchors, self.by_level = bool(anchors), len(anchors or ()) > 1
        if self.by_level and (grouped or channels or len(anchors or ()) != len(inputs)):
            raise InputError(
                "Several lists of head.anchors need as many maps from the backbone, and neither"
                " head.grouped nor head.channels."
            )
        if towers and not (
            channels and sum(towers) == len(self.coder.names) and heading == "vector"
        ):
            raise InputError(
                "head.towers needs head.channels and head.heading=vector, and must add up to a"
                " box's 8 values, or 10 with velocity."
            )
        self.shared = None
        if channels:
            self.shared = ConvUnit(conv3x3(sum(level.channels for level in inputs), channels))
        self.branches: Any = nn.ModuleList()
        for number, shapes in enumerate(anchors or [()]):
            levels = [inputs[number]] if self.by_level else inputs
            width = channels or sum(level.channels for level in levels)
            placement = Placement(anchor_range, anchors_to_edges, shapes)
            for labels in class_groups(classes) if grouped else [list(range(len(classes)))]:
                own = Anchors(grid, common_stride(levels), classes, labels, yaws, placement)
                self.branches.append(
                    TowerBranch(own, labels, width, towers)
                    if towers
                    else AnchorBranch(own, labels, width, self.coder, with_tower=bool(channels))
                )

    def forward(self, maps: Sequence[Map]) -> list[AnchorOutputs]:
        if self.shared is not None:
            maps = [self.shared(join(maps))]
        return [b(maps[n : n + 1] if self.by_level else maps) for n, b in enumerate(self.branches)]

    def loss(self, outputs: Sequence[AnchorOutputs], batch: Batch) -> dict[str, Tensor]:
        parts = [
            self._frame_losses(branch, output, batch)
            for branch, output in zip(self.branches, outputs, strict=True)
        ]
        sums = {name: torch.stack([part[name] for part in parts]).sum(0) for name in parts[0]}
        positives = sums.pop("positives").clamp(min=1)
        if self.normalise == "frame":
            divisor = positives * normaliser(positives.new_tensor(len(batch)))
        else:
            divisor = normaliser(positives.sum())
        return {
            name: getattr(self.weights, name) * (values / divisor).sum()
            for name, values in sums.items()
        }

    def decode(self, outputs: Sequence[AnchorOutputs]) -> BoxSlots:
        pairs, slots = list(zip(self.branches, outputs, strict=True)), []
        for group in [pairs] if self.by_level else [[pair] for pair in pairs]:
            labels = group[0][0].labels
            step = 1 if self.select.per_class else len(labels)
            for columns in (slice(start, start + step) for start in range(0, len(labels), step)):
                found = [self._candidates(branch, output, columns) for branch, output in group]
                boxes, scores = (torch.cat(parts, 1) for parts in zip(*found, strict=True))
                slots.append(self.select(boxes, scores, labels[columns], self.classes))
        return BoxSlots.join(slots)

    def named_axes(self) -> dict[str, tuple[int, list[str]]]:
        axes: dict[str, tuple[int, list[str]]] = {}
        for number, branch in enumerate(self.branches):
            names = [self.classes[label].name.lower() for label in branch.labels]
            owners = ["shared"] if self.shares_anchors else names
            anchors = [
                f"{n} anchor {k}"
                for n in owners
                for k in range(branch.anchors.per_cell // len(owners))
            ]
            layers = {"scores": names, "residuals": self.coder.names, "bins": ["front", "back"]}
            for layer, values in layers.items():
                rows = [f"{anchor} {value}" for anchor in anchors for value in values]
                axes |= {f"branches.{number}.{layer}.{p}": (0, rows) for p in ("weight", "bias")}
        return axes

    def _candidates(
        self, branch: AnchorBranch, output: AnchorOutputs, columns: slice
    ) -> tuple[Tensor, Tensor]:
        """-> (B, K, 7+) boxes, and their (B, K, C) scores for some of the branch's classes."""
        logits = output.logits[..., columns]
        size, count, _ = logits.shape
        top = self.select.top(logits)
        scores = logits.take_along_dim(top[..., None], 1).float().sigmoid()
        index = (top + count * torch.arange(size, device=top.device)[:, None]).flatten()
        residuals, bin_logits = branch.regress(output.features, index)
        boxes = self.coder.decode(residuals, bin_logits, branch.anchors.boxes(index))
        return boxes.unflatten(0, top.shape), scores

    def _frame_losses(
        self, branch: AnchorBranch, output: AnchorOutputs, batch: Batch
    ) -> dict[str, Tensor]:
        """One branch's terms and its number of positives, each (B,) and summed over a frame."""
        matches = self.assigner(branch.anchors, batch)
        positives, boxes = matches.positives, batch.boxes[matches.boxes]
        columns = (batch.labels[:, None] == branch.anchors.labels).long().argmax(1)
        frames = batch.box_frames[matches.boxes]

        def slot(anchor: Tensor, box: Tensor) -> Tensor:
            return anchor * len(branch.labels) + columns[box]

        def per_frame(values: Tensor) -> Tensor:
            return values.new_zeros(len(batch)).index_add(0, frames, values)

        residuals, bin_logits = branch.regress(output.features, positives)
        anchors, velocity = branch.anchors.boxes(positives), batch.velocity[matches.boxes]
        pairs = self.coder.pairs(residuals, boxes, velocity, anchors, self.weights.velocity)

        logits, own = output.logits.float().flatten(0, 1), slot(positives, matches.boxes)
        losses = self.class_loss(logits, matches.score_targets(logits, slot))
        negative = without_ignored(losses, matches).flatten().index_fill(0, own, 0)
        positive = losses.flatten()[own]
        if self.scores_overlap:
            ious = paired_iou(pairs.predicted.detach(), boxes, volume=True)
            positive = overlap_loss(logits.flatten()[own], ious)
        terms = {
            "positives": per_frame(torch.ones_like(positive)),
            "classification": per_frame(positive)
            + self.weights.negatives * negative.view(len(batch), -1).sum(1),
            "box": per_frame(self.box_loss(pairs)),
        }
        if bin_logits is not None:
            bins = self.coder.bins(boxes)
            terms["direction"] = per_frame(F.cross_entropy(bin_logits, bins, reduction="none"))
        return terms
