"""From a class group's candidate boxes to its final ones."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import torch
from torch import Tensor

from pillars.cpu.jit import has_fixed_shapes
from pillars.errors import InputError, require_choice, require_count
from pillars.geometry.suppression import KINDS, nms
from pillars.structures import BoxSlots
from pillars.task import ObjectClass

MAX_LOG_SIZE = 8.0  # keeps an untrained network's boxes finite
_MOST_CANDIDATES = 50_000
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
        require_count("head.nms.candidates", self.candidates, most=_MOST_CANDIDATES)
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
            return self._best(logits.amax(2))
        least = logit(self.score_threshold) - _ROUNDING
        passing = ((logits > least).flatten().nonzero()[:, 0] // logits.shape[2]) % logits.shape[1]
        rows = passing.unique()
        return rows[self._best(logits[:, rows].amax(2))]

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
        top, index = self._final((scores * keep).flatten(1), scores)
        top = torch.where(settled[:, None], top, torch.nan)
        chosen = boxes.take_along_dim(index[..., None] // len(limits), 1)
        return BoxSlots(chosen, top, slot_labels.flatten(1).gather(1, index), top > 0)

    def _best(self, logits: Tensor) -> Tensor:
        """(B, N) logits -> the (B, K) candidates."""
        return logits.topk(min(self.candidates, logits.shape[1])).indices

    def _final(self, kept: Tensor, before: Tensor) -> tuple[Tensor, Tensor]:
        """(B, K * C) scores after NMS, and the (B, K, C) before -> the best, and their places."""
        return kept.topk(min(self.max_boxes, kept.shape[1]))


@dataclass(frozen=True)
class ConfidentSelection(Selection):
    """Its counts limit only the boxes that score below `confident`."""

    confident: float = 0.3

    def _best(self, logits: Tensor) -> Tensor:
        if has_fixed_shapes():
            return super()._best(logits)
        count = (logits > logit(self.confident)).sum(1).amax()
        least, most = (min(n, logits.shape[1]) for n in (self.candidates, _MOST_CANDIDATES))
        return logits.topk(_as_size(count.clamp(least, most), least)).indices

    def _final(self, kept: Tensor, before: Tensor) -> tuple[Tensor, Tensor]:
        """A static graph has no room for more, so it gives NaN to have the frame run again."""
        count = (kept > self.confident).sum(1, keepdim=True)
        if has_fixed_shapes():
            top, index = super()._final(kept, before)
            full = (count > self.max_boxes) | (before.amax(2) > self.confident).all(1, keepdim=True)
            return torch.where(full, torch.nan, top), index
        top, index = kept.sort(dim=1, descending=True)
        wanted = torch.ones_like(index).cumsum(1) <= count.clamp(min=self.max_boxes)
        return top * wanted, index


def keep_confident_boxes(head: Any) -> None:
    """Give a head that has a `Selection` the `ConfidentSelection` with the same settings."""
    if isinstance(select := getattr(head, "select", None), Selection):
        limits = {field.name: getattr(select, field.name) for field in fields(Selection)}
        head.select = ConfidentSelection(**limits)


def logit(probability: float) -> float:
    return math.log(probability / (1 - probability))


def _as_size(count: Tensor, least: int) -> int:
    """A graph that is being recorded must be told what it cannot know."""
    size: Any = count.item()
    torch._check(size >= least)
    return size
