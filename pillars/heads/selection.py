"""From a class group's candidate boxes to its final ones."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from pillars.cpu.jit import is_exporting
from pillars.device import constant
from pillars.errors import InputError, require_choice, require_count
from pillars.geometry.suppression import KINDS, nms
from pillars.heads import voting
from pillars.structures import BoxSlots
from pillars.task import ObjectClass

MAX_LOG_SIZE = 8.0  # keeps an untrained network's boxes finite
_MOST_CANDIDATES = 50_000
_ROUNDING = 0.05  # more than bf16 moves a logit by


class Candidates(NamedTuple):
    """Of one class group."""

    boxes: Tensor  # (B, K, 7+)
    scores: Tensor  # (B, K, C)
    labels: Sequence[int]  # the class of each column of scores

    @staticmethod
    def join(parts: Sequence["Candidates"]) -> "Candidates":
        boxes, scores = [part.boxes for part in parts], [part.scores for part in parts]
        return Candidates(torch.cat(boxes, 1), torch.cat(scores, 1), parts[0].labels)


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
    vote: bool = False  # whether a kept box becomes the mean of the candidates around it

    def __post_init__(self) -> None:
        require_choice("head.nms.kind", self.kind, KINDS)
        require_count("head.nms.candidates", self.candidates, most=_MOST_CANDIDATES)
        require_count("head.nms.max_boxes", self.max_boxes)
        if not (0 <= self.iou <= 1 and 0 <= self.score_threshold <= 1):
            raise InputError("head.nms.iou and the score threshold must be from 0 to 1.")
        if self.bounds is not None and len(self.bounds) != 6:
            raise InputError("head.nms.bounds must be [x_min, y_min, z_min, x_max, y_max, z_max].")

    @property
    def least_score(self) -> float:
        """Of a candidate. A higher threshold takes no votes away, and so moves no box."""
        return min(self.score_threshold, voting.LEAST_SCORE) if self.vote else self.score_threshold

    def top(self, logits: Tensor) -> Tensor:
        """(B, N, C) logits -> the (B, K) candidates among N, by their best class.

        A GPU or a static graph always takes `candidates`. Otherwise those that no frame scores
        above the threshold are left out first, which spares most of the work that follows.
        """
        if torch.compiler.is_compiling() or not (logits.is_cpu and 0 < self.least_score < 1):
            return self._best(logits.amax(2) if logits.shape[2] > 1 else logits[..., 0])
        least = logit(self.least_score) - _ROUNDING
        passing = ((logits > least).flatten().nonzero()[:, 0] // logits.shape[2]) % logits.shape[1]
        rows = passing.unique()
        return rows[self._best(logits[:, rows].amax(2))]

    def __call__(
        self, boxes: Tensor, scores: Tensor, labels: Sequence[int], classes: Sequence[ObjectClass]
    ) -> BoxSlots:
        """(B, K, 7+) boxes with (B, K, C) scores for the classes that `labels` lists.

        A frame whose suppression a static graph could not finish gets scores of NaN.
        """
        return self.of_groups([Candidates(boxes, scores, labels)], classes)

    def of_groups(self, groups: Sequence[Candidates], classes: Sequence[ObjectClass]) -> BoxSlots:
        """Each group's boxes, side by side. Groups of one size go through NMS together."""
        if is_exporting() or len({group.boxes.shape[1] for group in groups}) > 1:
            return BoxSlots.join([self._selected([group], classes) for group in groups])
        return self._selected(groups, classes)

    def _selected(self, groups: Sequence[Candidates], classes: Sequence[ObjectClass]) -> BoxSlots:
        """Each group of each frame is a row."""
        size, width = groups[0].boxes.shape[0], max(len(group.labels) for group in groups)
        boxes = torch.stack([group.boxes for group in groups], 1).flatten(0, 1)
        padded = [
            scores if len(own) == width else F.pad(scores, (0, width - len(own)))
            for _, scores, own in groups
        ]
        scores = torch.stack(padded, 1).flatten(0, 1)
        rows = [(*own, *[own[0]] * (width - len(own))) for _, _, own in groups] * size
        labels = constant(rows, boxes, torch.long)[:, None].expand_as(scores)
        limits = [[self._limit(classes[label]) for label in row] for row in rows]
        if self.across_classes:
            scores, best = scores.max(2, keepdim=True)
            labels, limits = labels.gather(2, best), [[max(row)] for row in limits]
        scores = usable = torch.where(self._usable(boxes, scores), scores, 0)
        if self.vote:
            scores = torch.where(usable > self.score_threshold, usable, 0)
        keep, settled = nms(
            boxes[..., :7], scores, self.kind, constant([*map(tuple, limits)], boxes)
        )
        top, index = self._final((scores * keep).flatten(1), scores)
        if settled is not None:
            top = torch.where(settled[:, None], top, torch.nan)
        places = (index // scores.shape[2])[..., None].expand(-1, -1, boxes.shape[2])
        kept = boxes.gather(1, places)
        if self.vote:
            kept, top = self._voted(kept, top, index % scores.shape[2], boxes, usable)
        slots = kept, top, labels.flatten(1).gather(1, index), top > 0
        return BoxSlots(*(each.unflatten(0, (size, len(groups))).flatten(1, 2) for each in slots))

    def _voted(
        self, kept: Tensor, top: Tensor, columns: Tensor, candidates: Tensor, usable: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The boxes and scores. Only `max_boxes` change, since each is compared with all voters."""
        count = self.max_boxes
        if top.is_cpu and not torch.compiler.is_compiling():  # the empty slots are the last
            count = min(count, int((top > 0).sum(1).amax()))
        boxes, agreement = voting.voted(kept[:, :count], columns[:, :count], candidates, usable)
        scores = top[:, :count] * agreement.square()
        scores = torch.where(scores <= self.score_threshold, 0, scores)
        return torch.cat([boxes, kept[:, count:]], 1), torch.cat([scores, top[:, count:]], 1)

    def _limit(self, kind: ObjectClass) -> float:
        return (kind.radius or kind.size[1]) if self.kind == "circle" else self.iou

    def _usable(self, boxes: Tensor, scores: Tensor) -> Tensor:
        usable = (scores > self.least_score) & (boxes.abs().sum(2, keepdim=True) < math.inf)
        if self.bounds is not None:
            low, high = constant(self.bounds, boxes).view(2, 3)
            usable &= ((boxes[..., :3] >= low) & (boxes[..., :3] <= high)).all(2, keepdim=True)
        return usable

    def _best(self, logits: Tensor) -> Tensor:
        """(B, N) logits -> the (B, K) candidates."""
        return logits.topk(min(self.candidates, logits.shape[1])).indices

    def _final(self, kept: Tensor, before: Tensor) -> tuple[Tensor, Tensor]:
        """(B, K * C) scores after NMS, and the (B, K, C) before -> the best, and their places."""
        return kept.topk(min(self.max_boxes, kept.shape[1]))


@dataclass(frozen=True)
class ConfidentSelection(Selection):
    """Its counts limit only the boxes that score below `confident`.

    With `room`, it takes at least so many candidates rather than count them. A frame that needs
    more gets scores of NaN if it can be run again, and otherwise loses the weakest.
    """

    confident: float = 0.3
    room: int | None = None
    can_retry: bool = False

    def _best(self, logits: Tensor) -> Tensor:
        if self.room is not None:
            return logits.topk(min(max(self.candidates, self.room), logits.shape[1])).indices
        count = int((logits > logit(self.confident)).sum(1).amax())
        count = min(max(count, self.candidates), _MOST_CANDIDATES, logits.shape[1])
        return logits.topk(count).indices

    def _usable(self, boxes: Tensor, scores: Tensor) -> Tensor:
        usable = super()._usable(boxes, scores)
        if self.room is None or self.room <= self.candidates:
            return usable
        ranks = torch.arange(scores.shape[1], device=scores.device)[:, None] % self.room
        return usable & (
            (ranks < self.candidates) | (scores.amax(2, keepdim=True) > self.confident)
        )

    def _final(self, kept: Tensor, before: Tensor) -> tuple[Tensor, Tensor]:
        if self.room is None:
            top, index = kept.sort(dim=1, descending=True)
        else:
            room = max(self.candidates, self.room)
            top, index = kept.topk(min(max(self.max_boxes, room), kept.shape[1]))
            if self.can_retry:
                is_full = (before > self.confident).sum((1, 2))[:, None] >= room
                top = torch.where(is_full, torch.nan, top)
        wanted = (torch.ones_like(index).cumsum(1) <= self.max_boxes) | (top > self.confident)
        return top * wanted, index


def keep_confident_boxes(head: Any, room: int | None = None, can_retry: bool = False) -> None:
    """Give a head that has a `Selection` the `ConfidentSelection` with the same settings."""
    if isinstance(select := getattr(head, "select", None), Selection):
        limits = {field.name: getattr(select, field.name) for field in fields(Selection)}
        head.select = ConfidentSelection(**limits, room=room, can_retry=can_retry)


def logit(probability: float) -> float:
    return math.log(probability / (1 - probability))
