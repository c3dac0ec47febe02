"""From a class group's candidate boxes to its final ones."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from pillars.errors import InputError, require_choice, require_count
from pillars.geometry.suppression import KINDS, nms
from pillars.structures import BoxSlots
from pillars.task import ObjectClass

MAX_LOG_SIZE = 8.0  # keeps an untrained network's boxes finite
_ROUNDING = 0.05  # more than bf16 moves a logit by


@dataclass(frozen=True)
class Selection:
    """A head's `nms` settings. The counts hold per class group."""

    kind: str = "rotated"
    iou: float = 0.1  # boxes that overlap more clash; `circle` uses the classes' radii instead
    score_threshold: float = 0.1
    candidates: int = 4096
    max_boxes: int = 500
    across_classes: bool = False  # whether a box can suppress another class of its group
    per_class: bool = False  # whether the anchor head's counts hold per class instead
    bounds: Sequence[float] | None = None  # x, y, z minimum then maximum of a box's centre

    def __post_init__(self) -> None:
        require_choice("head.nms.kind", self.kind, KINDS)
        require_count("head.nms.candidates", self.candidates, most=50_000)
        require_count("head.nms.max_boxes", self.max_boxes)
        if not (0 <= self.iou <= 1 and 0 <= self.score_threshold <= 1):
            raise InputError("head.nms.iou and the score threshold must be from 0 to 1.")
        if self.bounds is not None and len(self.bounds) != 6:
            raise InputError("head.nms.bounds must be [x_min, y_min, z_min, x_max, y_max, z_max].")

    def top(self, logits: Tensor) -> Tensor:
        """(B, N, C) logits -> the (B, K) candidates among N, by their best class.

        A static graph always takes `candidates`. Otherwise those that no frame scores above the
        threshold are left out first, which spares most of the sorting, decoding and suppression.
        """
        if torch.compiler.is_compiling() or not 0 < self.score_threshold < 1:
            return logits.amax(2).topk(min(self.candidates, logits.shape[1])).indices
        least = math.log(self.score_threshold / (1 - self.score_threshold)) - _ROUNDING
        passing = ((logits > least).flatten().nonzero()[:, 0] // logits.shape[2]) % logits.shape[1]
        rows = passing.unique()
        return rows[logits[:, rows].amax(2).topk(min(self.candidates, len(rows))).indices]

    def __call__(
        self, boxes: Tensor, scores: Tensor, labels: Sequence[int], classes: Sequence[ObjectClass]
    ) -> BoxSlots:
        """(B, K, 7+) boxes with (B, K, C) scores for the classes that `labels` lists.

        A frame whose suppression a static graph could not finish gets scores of NaN.
        """
        radii = [classes[label].radius or classes[label].size[1] for label in labels]
        slot_labels = torch.tensor(labels, device=boxes.device).expand_as(scores)
        if self.across_classes:
            scores, best = scores.max(2, keepdim=True)
            slot_labels, radii = slot_labels.gather(2, best), [max(radii)]
        usable = (scores > self.score_threshold) & boxes.isfinite().all(2, keepdim=True)
        if self.bounds is not None:
            low, high = boxes.new_tensor(self.bounds).view(2, 3)
            usable &= ((boxes[..., :3] >= low) & (boxes[..., :3] <= high)).all(2, keepdim=True)
        scores = torch.where(usable, scores, 0)
        limits = radii if self.kind == "circle" else [self.iou] * len(radii)
        keep, settled = nms(boxes[..., :7], scores, self.kind, limits)
        flat = (scores * keep).flatten(1)
        top, index = flat.topk(min(self.max_boxes, flat.shape[1]))
        top = torch.where(settled[:, None], top, torch.nan)
        chosen = boxes.take_along_dim(index[..., None] // len(limits), 1)
        return BoxSlots(chosen, top, slot_labels.flatten(1).gather(1, index), top > 0)
