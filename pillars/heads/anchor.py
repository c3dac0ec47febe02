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
from pillars.heads.contracts import Assigner, BoxLoss, ClassLoss
from pillars.heads.inputs import across_frames, common_stride
from pillars.heads.losses import FocalLoss, RotatedIouLoss, SmoothL1Loss, overlap_loss
from pillars.heads.placement import Placement
from pillars.heads.selection import Candidates, Selection
from pillars.heads.targets import TargetBuilder
from pillars.layers import ConvUnit, conv3x3
from pillars.sparse import Map, join, project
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
        `SmoothL1Loss(smooth_l1_beta)`; with an `iou_weight`, the last is a `RotatedIouLoss`.
    """

    takes_compact = True
    build_targets: TargetBuilder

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
        iou_weight: float = 0.0,
    ) -> None:
        super().__init__()
        require_choice("head.normalise", normalise, ("frame", "batch"))
        self.classes = classes
        self.coder = BoxCoder(heading, direction_offset, velocity)
        self.class_loss = class_loss or FocalLoss(focal_alpha, focal_gamma)
        if box_loss is None and iou_weight:
            box_loss = RotatedIouLoss(iou_weight, beta=smooth_l1_beta)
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
        assigner = assigner or MaxIouAssigner(match_any_class, best_needs_overlap)
        priors: list[Any] = [branch.anchors for branch in self.branches]
        self.build_targets = TargetBuilder(assigner, priors, every_class=True)

    def forward(self, maps: Sequence[Map]) -> list[AnchorOutputs]:
        if self.shared is not None:
            maps = [self.shared(join(maps))]
        elif not self.by_level and len(self.branches) > 1:  # one pass over the maps serves them all
            layers = [branch.scores for branch in self.branches]
            parts = project(maps, *layers).split([layer.out_features for layer in layers], 1)
            return [b.outputs(logits, maps) for b, logits in zip(self.branches, parts, strict=True)]
        return [b(maps[n : n + 1] if self.by_level else maps) for n, b in enumerate(self.branches)]

    def loss(self, outputs: Sequence[AnchorOutputs], batch: Batch) -> dict[str, Tensor]:
        targets, size = self.build_targets(batch), len(batch)
        residuals, bin_logits = self._regress(outputs, range(len(outputs)), targets.of_branches())
        pairs = self.coder.pairs(
            residuals, targets.boxes, targets.velocity, targets.priors, self.weights.velocity
        )
        logits = torch.cat([output.logits.flatten(1) for output in outputs], 1).float().flatten()
        losses = self.class_loss(logits, targets.scores(logits))
        negative = losses.index_fill(0, torch.cat([targets.ignored, targets.slots]), 0)
        positive = losses.gather(0, targets.slots)
        if self.scores_overlap:
            ious = paired_iou(pairs.predicted.detach(), targets.boxes, volume=True)
            positive = overlap_loss(logits.gather(0, targets.slots), ious)

        counts = logits.new_zeros(size).index_add(0, targets.frames, torch.ones_like(positive))
        if self.normalise == "frame":
            shares = 1 / (counts.clamp(min=1) * normaliser(counts.new_full((), size)))
        else:
            shares = (1 / normaliser(counts.clamp(min=1).sum())).expand(size)
        own = shares[targets.frames]
        background = self.weights.negatives * (negative.view(size, -1).sum(1) * shares).sum()
        terms = {
            "classification": (positive * own).sum() + background,
            "box": (self.box_loss(pairs) * own).sum(),
        }
        if bin_logits is not None:
            wrong = F.cross_entropy(bin_logits, self.coder.bins(targets.boxes), reduction="none")
            terms["direction"] = (wrong * own).sum()
        return {name: getattr(self.weights, name) * term for name, term in terms.items()}

    def decode(self, outputs: Sequence[AnchorOutputs]) -> BoxSlots:
        numbers, indices, scores, labels = [], [], [], []
        for number, columns in self._lists():
            logits = outputs[number].logits[..., columns]
            top = self.select.top(logits)
            best = logits.gather(1, top[..., None].expand(-1, -1, logits.shape[2]))
            numbers.append(number)
            indices.append(across_frames(top, logits.shape[1]))
            scores.append(best.float().sigmoid())
            labels.append(self.branches[number].labels[columns])
        anchors = [self.branches[n].anchors.boxes(i) for n, i in zip(numbers, indices, strict=True)]
        rows = self.coder.decode(*self._regress(outputs, numbers, indices), torch.cat(anchors))
        parts = zip(rows.split([index.shape[0] for index in indices]), scores, strict=True)
        boxes = [own.unflatten(0, like.shape[:2]) for own, like in parts]
        groups = list(map(Candidates, boxes, scores, labels))
        if self.by_level:  # the levels' candidates meet in one NMS
            step = len(self.branches)
            groups = [Candidates.join(groups[n : n + step]) for n in range(0, len(groups), step)]
        return self.select.of_groups(groups, self.classes)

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

    def _lists(self) -> list[tuple[int, slice]]:
        """The branch and the classes of each list of candidates."""
        lists = []
        for number, branch in enumerate(self.branches):
            step = 1 if self.select.per_class else len(branch.labels)
            lists += [(number, slice(n, n + step)) for n in range(0, len(branch.labels), step)]
        if not self.by_level:
            return lists
        count = len(lists) // len(self.branches)
        return [each for first in range(count) for each in lists[first::count]]

    def _regress(
        self, outputs: Sequence[AnchorOutputs], numbers: Sequence[int], indices: Sequence[Tensor]
    ) -> tuple[Tensor, Tensor | None]:
        """Some branches' residuals and direction logits at their anchors, joined."""
        pairs = zip(numbers, indices, strict=True)
        parts = [self.branches[n].regress(outputs[n].features, index) for n, index in pairs]
        residuals = torch.cat([own for own, _ in parts])
        return residuals, torch.cat([own for _, own in parts]) if self.coder.has_bins else None
