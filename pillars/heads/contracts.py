"""The contracts of a head's assigner and losses. Plugins subclass these."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from torch import Tensor, nn

from pillars.heads.anchors import Anchors
from pillars.structures import Batch


@dataclass(frozen=True, eq=False)
class SoftTargets:
    """Score targets from 0 to 1 for anchors near a box. An anchor takes its largest."""

    anchors: Tensor  # (S,)
    boxes: Tensor  # (S,) positions in the batch
    values: Tensor  # (S,)


@dataclass(frozen=True, eq=False)
class Matches:
    """The anchors that are trained to predict each box. Those not listed are background."""

    positives: Tensor  # (P,) anchors
    boxes: Tensor  # (P,) each positive's box in the batch
    ignored: Tensor | None = None  # (I,) anchors left out of the classification loss
    soft: SoftTargets | None = None


@dataclass(frozen=True, eq=False)
class BoxPairs:
    """What a head predicts at its P positives, beside their labels."""

    residuals: Tensor  # (P, R) predicted minus target, in the head's encoding; 0 where unknown
    weights: Tensor  # (R,) 1, or the head's `weights.velocity` for a velocity
    labelled: Tensor  # (P, 7)
    decode: Callable[[], Tensor]

    @cached_property
    def predicted(self) -> Tensor:
        """(P, 7) boxes, with a gradient. With direction bins, a yaw may be off by a half turn."""
        return self.decode()[:, :7]


class Assigner(nn.Module, ABC):
    """Chooses the anchors that learn each box. Built as `Assigner(**its config)`.

    It runs on the host, and its batch has no points. The center and pillar heads pass one anchor
    per cell and class.
    """

    @abstractmethod
    def forward(self, anchors: Anchors, batch: Batch) -> Matches: ...


class ClassLoss(nn.Module, ABC):
    """The classification loss. Built as `ClassLoss(**its config)`."""

    @abstractmethod
    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Logits and targets of one shape -> a loss for each. A positive's target is 1. The others
        are 0, or between where the assigner gives soft targets."""


class BoxLoss(nn.Module, ABC):
    """The box regression loss. Built as `BoxLoss(**its config)`."""

    @abstractmethod
    def forward(self, pairs: BoxPairs) -> Tensor:
        """-> (P,) a loss for each positive. The head weights and normalises their sum."""
