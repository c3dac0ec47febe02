"""The anchor-free head of CenterPoint."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor, nn

from pillars.device import constant
from pillars.distributed import normaliser
from pillars.errors import InputError
from pillars.geometry.overlap import paired_iou
from pillars.grid import Grid
from pillars.heads.anchors import Anchors
from pillars.heads.assigners import GaussianAssigner
from pillars.heads.center_coding import CenterCoder
from pillars.heads.contracts import Assigner, BoxLoss, BoxPairs, ClassLoss
from pillars.heads.inputs import across_frames, common_stride, head_widths
from pillars.heads.losses import GaussianFocalLoss, SmoothL1Loss, distance_iou_loss, known_errors
from pillars.heads.selection import Candidates, Selection
from pillars.heads.targets import TargetBuilder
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
    build_targets: TargetBuilder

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
        priors = [Anchors(grid, self.coder.stride, classes, own) for own in groups]
        assigner = assigner or GaussianAssigner(min_overlap, min_radius)
        self.build_targets = TargetBuilder(assigner, priors, every_class=False)

    def forward(self, maps: Sequence[Map]) -> list[CenterOutputs]:
        shared = self.shared(join(maps))
        return [branch(shared) for branch in self.branches]

    def loss(self, outputs: Sequence[CenterOutputs], batch: Batch) -> dict[str, Tensor]:
        targets, count = self.build_targets(batch), len(self.value_weights)
        branches = zip(self.branches, targets.of_branches(), strict=True)
        own_cells = [priors // len(branch.labels) for branch, priors in branches]
        cells, values = torch.cat(own_cells), self._regress(outputs, own_cells)
        encoded = self.coder.encode(cells, targets.boxes, targets.velocity)
        pairs = BoxPairs(
            known_errors(values[:, :count], encoded[:, :count]),
            constant(self.value_weights, values),
            targets.boxes,
            lambda: self.coder.decode(cells, values[:, :8]),
        )
        maps = [output.logits.permute(0, 2, 3, 1).flatten(1) for output in outputs]
        logits = torch.cat(maps, 1).float().flatten()
        losses = targets.without_ignored(self.class_loss(logits, targets.scores(logits)))
        by_branch = losses.view(len(batch), -1).split(self.build_targets.sizes, 1)

        peaks, positives = normaliser(targets.totals)  # each branch has its own
        own = positives[targets.branches]
        terms = {
            "heatmap": torch.stack([part.sum() for part in by_branch]) / peaks,
            "box": self.box_loss(pairs) / own,
        }
        if self.weights.diou:
            terms["diou"] = distance_iou_loss(pairs.predicted, targets.boxes) / own
        if self.rectify:
            iou = paired_iou(pairs.predicted.detach(), targets.boxes, volume=True)
            terms["iou"] = (values[:, -1] - (2 * iou - 1)).abs() / own
        return {name: getattr(self.weights, name) * term.sum() for name, term in terms.items()}

    def decode(self, outputs: Sequence[CenterOutputs]) -> BoxSlots:
        per_frame = math.prod(self.coder.shape)
        tops = [self.select.top(output.logits.flatten(1)[..., None]) for output in outputs]
        cells = [across_frames(top % per_frame, per_frame) for top in tops]
        values, sizes = self._regress(outputs, cells), [own.shape[0] for own in cells]
        boxes = self.coder.decode(torch.cat(cells), values[:, : len(self.value_weights)])
        groups = []
        for branch, output, top, own_boxes, fits in zip(
            self.branches,
            outputs,
            tops,
            boxes.split(sizes),
            values[:, -1].split(sizes),
            strict=True,
        ):
            scores = output.logits.flatten(1).gather(1, top).float().sigmoid()
            if self.rectify:
                iou = ((fits.reshape(scores.shape) + 1) / 2).clamp(0, 1)
                rectified = scores ** (1 - self.rectify) * iou**self.rectify
                scores = rectified * (scores > self.select.score_threshold)
            scores = scores[..., None]
            if (classes := len(branch.labels)) > 1:
                scores = scores * (top[..., None] // per_frame == constant([*range(classes)], top))
            groups.append(Candidates(own_boxes.unflatten(0, top.shape), scores, branch.labels))
        return self.select.of_groups(groups, self.classes)

    def named_axes(self) -> dict[str, tuple[int, list[str]]]:
        return {
            f"branches.{number}.heatmap.1.{parameter}": (
                0,
                [self.classes[label].name.lower() for label in branch.labels],
            )
            for number, branch in enumerate(self.branches)
            for parameter in ("weight", "bias")
        }

    def _regress(self, outputs: Sequence[CenterOutputs], cells: Sequence[Tensor]) -> Tensor:
        """Each branch's values at its cells, joined."""
        parts = zip(self.branches, outputs, cells, strict=True)
        return torch.cat([branch.regress(output.hidden, own) for branch, output, own in parts])
