from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from pillars.reader import Reader
from pillars.structures import Frame


@dataclass(frozen=True)
class Moment:
    """When a frame is drawn. Runs repeat exactly as long as all randomness comes from `random`."""

    random: np.random.Generator
    epoch: int = 0
    epochs: int = 1


class Augmentation(ABC):
    def prepare(self, reader: Reader, key: str) -> None:  # noqa: B027
        """Called once before training. `key` changes with the frames, and so can name a cache."""

    @abstractmethod
    def __call__(self, frame: Frame, moment: Moment) -> Frame: ...
