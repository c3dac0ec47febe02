"""The contracts of the three stages of a network. Plugins subclass these."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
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
    """The base of encoders, backbones and heads."""

    takes_compact = False
    """Whether a backbone or head takes `CompactMap`s on the CPU, and so skips empty ground.
    A subclass inherits this only if it keeps `forward`."""

    has_static_shapes = True
    """False if the sizes of its tensors depend on the points. It then cannot become one graph."""

    def __init_subclass__(cls) -> None:
        declaring: Any = next(base for base in cls.__mro__ if "takes_compact" in vars(base))
        if cls.forward is not declaring.forward:
            cls.takes_compact = False

    def named_axes(self) -> dict[str, tuple[int, list[str]]]:
        """Parameters with an axis that runs over point fields or classes: the axis, and a name
        for each position. Fine-tuning matches those positions by name."""
        return {}


class Encoder(Stage):
    """Turns points into bird's-eye maps. Built as `Encoder(grid=, fields=, **its config)`."""

    outputs: tuple[Level, ...]

    def input_scales(self) -> dict[str, Tensor]:
        """Weights whose inputs are multiplied first, with those factors, for fine-tuning."""
        return {}

    @abstractmethod
    def forward(
        self, points: Tensor, frames: Tensor, batch_size: int
    ) -> Sequence[Tensor | SparseMap]:
        """(N, D) points and their (N,) frame numbers -> a map per output level."""


class Backbone(Stage):
    """Turns the encoder's maps into the head's. Built as `Backbone(inputs=, **its config)`."""

    outputs: tuple[Level, ...]
    coarsest_stride = 1  # of any map inside it; the grid must be a multiple

    @abstractmethod
    def forward(self, maps: Sequence[Any]) -> Sequence[Tensor]:
        """The encoder's maps -> a (B, C, H, W) map per output level."""


class Head(Stage):
    """Turns maps into a loss or boxes. Built as `Head(inputs=, grid=, classes=, **its config)`.

    `loss` and `decode` run outside autocast, on whatever `forward` returned.
    """

    prelabel_threshold = 0.3
    """Minimum score for a pre-label."""

    build_targets: Callable[[Batch], Any] | None = None
    """From labels on the host to a dataclass of tensors. On a GPU, the loader's workers call it and
    `loss` finds the result in `batch.targets`. It must hold nothing that is on the device."""

    @abstractmethod
    def forward(self, maps: Sequence[Tensor]) -> Any:
        """The backbone's maps -> any outputs that `loss` and `decode` take."""

    @abstractmethod
    def loss(self, outputs: Any, batch: Batch) -> dict[str, Tensor]:
        """Weighted terms, to be summed. They must reach every parameter even without boxes."""

    @abstractmethod
    def decode(self, outputs: Any) -> BoxSlots:
        """The final boxes of each frame, after NMS."""
