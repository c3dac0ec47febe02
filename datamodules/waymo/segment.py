"""What the two file formats have in common: 20-second segments, each with a cached index."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from pillars.io.waymo.range_images import Scan

from ..cache import Arrays, cached, save_arrays, stamp

FRAME = np.dtype(
    [
        ("timestamp", "i8"),
        ("pose", "f8", (4, 4)),  # world_from_vehicle
        ("offset", "i8"),  # of its record, in v1
        ("may_have_zones", "?"),
    ]
)
LABEL = np.dtype(
    [
        ("frame", "i4"),
        ("box", "f8", 7),
        ("velocity", "f4", 3),  # in the world's frame
        ("type", "i4"),
        ("points", "i4"),
        ("difficulty", "i4"),
    ]
)


@dataclass(frozen=True)
class Sensors:
    """Which LiDARs to read, by Waymo's numbers, and how many of their returns."""

    lidars: tuple[int, ...]
    returns: int


class Segment(ABC):
    def __init__(self, name: str, cache: Path, sensors: Sensors) -> None:
        self.name, self.cache, self.sensors = name, cache / "waymo", sensors

    @abstractmethod
    def label_files(self) -> list[Path]: ...

    @abstractmethod
    def point_files(self) -> list[Path]: ...

    @abstractmethod
    def scan(self, frame: int) -> Scan: ...

    @abstractmethod
    def _read_index(self) -> tuple[str, np.ndarray, np.ndarray]:
        """The context name, a FRAME per frame by time, and a LABEL per label by frame."""

    def needs_decoding(self, frames: Sequence[int]) -> bool:
        """Whether `prepare_points` would write a cache of decoded points."""
        return False

    def prepare_points(self, frames: Sequence[int]) -> None:  # noqa: B027
        """Make `scan` work for these frames."""

    @cached_property
    def index_folder(self) -> Path:
        return self.cache / f"index-{stamp(self.label_files())}"

    def build_index(self) -> None:
        def build(folder: Path) -> None:
            context, frames, labels = self._read_index()
            starts = np.searchsorted(labels["frame"], np.arange(len(frames) + 1))
            save_arrays(
                folder, context=np.array([context]), frames=frames, labels=labels, starts=starts
            )

        cached(self.index_folder, build)

    def index(self) -> Arrays:
        """Opened for each use: a thousand segments held open would exhaust the file handles."""
        return Arrays(self.index_folder)

    def labels(self, frame: int) -> np.ndarray:
        index = self.index()
        return np.array(index["labels"][slice(*index["starts"][frame : frame + 2])])
