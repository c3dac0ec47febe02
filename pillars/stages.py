"""The contracts of the three stages of a network. Plugins subclass these."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from pillars.sparse import SparseMap
from pillars.structures import Batch, BoxSlots


@dataclass(frozen=True)
class Level:
    """Describes one bird's-eye map. `stride` is its cell size in pillars."""

    channels: int
    stride: int


class Stage(nn.Module, ABC):
    takes_compact = False
    """Whether a backbone or head only ever hands its maps to `ConvUnit`s and to the functions of
    `pillars.sparse`. On the CPU it then skips empty ground. A subclass must say so again."""

    has_static_shapes = True
    """False if the sizes of its tensors depend on the points. It then cannot become one graph."""

    def __init_subclass__(cls) -> None:
        cls.takes_compact = vars(cls).get("takes_compact", False)

    def named_axes(self) -> dict[str, tuple[int, list[str]]]:
        """Parameters with an axis that runs over point fields or classes: the axis, and a name
        for each position. Fine-tuning matches those positions by name."""
        return {}


class Encoder(Stage):
    """Built as `Encoder(grid=, fields=, **its config)`."""

    outputs: tuple[Level, ...]

    def input_scales(self) -> dict[str, Tensor]:
        """Weights whose inputs are multiplied first, with those factors, for fine-tuning."""
        return {}

    @abstractmethod
    def forward(self, points: Tensor, frames: Tensor, size: int) -> Sequence[Tensor | SparseMap]:
        """(N, D) points, and the (N,) frame of each among `size` -> a map per output level."""


class Backbone(Stage):
    """Built as `Backbone(inputs=, **its config)`."""

    outputs: tuple[Level, ...]
    coarsest_stride = 1  # of any map inside it; the grid must be a multiple
    takes_sparse = False  # otherwise the encoder's maps are made dense first

    @abstractmethod
    def forward(self, maps: Sequence[Any]) -> Sequence[Tensor]:
        """The encoder's maps -> a (B, C, H, W) map per output level."""


class Head(Stage):
    """Built as `Head(inputs=, grid=, classes=, **its config)`.

    `loss` and `decode` run outside autocast, on whatever `forward` returned.
    """

    sure_score = 0.3
    """Below it, deleting the false boxes is more work than drawing the missed ones."""

    @abstractmethod
    def forward(self, maps: Sequence[Tensor]) -> Any: ...

    @abstractmethod
    def loss(self, outputs: Any, batch: Batch) -> dict[str, Tensor]:
        """Weighted terms, to be summed. They must reach every parameter even without boxes."""

    @abstractmethod
    def decode(self, outputs: Any) -> BoxSlots: ...
