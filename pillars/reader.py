"""The contract of a dataset. Plugins subclass `Reader`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from pillars.errors import InputError
from pillars.geometry import points_in_boxes
from pillars.io.files import SIMULATED_MARK, absolute
from pillars.io.results import Benchmark, LidarBenchmark
from pillars.structures import OTHER, Frame, Objects
from pillars.task import Task


@dataclass(frozen=True)
class Split:
    """What a reader is asked for."""

    name: str | Sequence[str]  # a split, or the scenes or frames of one
    task: Task
    cache: Path
    training: bool = False
    settings: Mapping[str, Any] = field(default_factory=dict)  # the reader's config, for cache keys

    def __post_init__(self) -> None:
        names = self.name if isinstance(self.name, list | tuple) else [self.name]
        if not all(isinstance(name, str) for name in names):
            raise InputError(
                f"The split {self.name} was read as a number, which loses zeros and underscores."
                """ Quote each name inside the shell's quotes, as in "split=['000010']"."""
            )


class Reader(ABC):
    """One split of a dataset, read in place. Built as `Reader(split=, **its config)`.

    It is pickled to loader workers, so it should hold paths and arrays, not open files.
    """

    ids: Sequence[str]
    labelled = True  # false for a test split
    simulated = False
    subset = False  # true if these are not all the frames of an official split
    skipped = 0  # frames of the split that were left out
    heavy_points = False  # true if `prepare_points` is too much work for drawing a few frames
    has_empty_boxes = False  # true if `objects` cannot tell which boxes hold no point
    region: np.ndarray | None = None  # (K, 2) the polygon that is labelled, if not all is
    notes: Sequence[str] = ()  # what a user should know about the files

    def __init__(self, split: Split) -> None:
        self.split = split

    def __len__(self) -> int:
        return len(self.ids)

    @abstractmethod
    def points(self, index: int) -> np.ndarray:
        """(N, D) float32, in the task's fields."""

    @abstractmethod
    def objects(self, index: int) -> Objects:
        """With labels that index the task's classes."""

    def ground(self, index: int) -> np.ndarray | None:
        """The (4,) road plane, where the dataset has one."""
        return None

    def frame(self, index: int) -> Frame:
        points, objects = self.points(index), self.objects(index) if self.labelled else Objects.of()
        if self.has_empty_boxes and self.split.training:
            seen = points_in_boxes(points, objects.boxes).any(1)
            objects = replace(objects, labels=np.where(seen, objects.labels, OTHER))
        return Frame(self.ids[index], points, objects, self.ground(index))

    def class_names(self, index: int) -> Sequence[str] | None:
        """As the dataset writes them, row for row with `objects`; for messages."""
        return None

    def why_not_used(self) -> str:
        """What holds for the boxes of a wanted class that `objects` labels OTHER."""
        return "hold no point"

    def recording(self, index: int) -> str:
        """A name that the frames from one mount of one sensor share."""
        return ""

    def point_file(self, index: int) -> Path | None:
        """Where a frame is one file. Camera images are looked for beside it."""
        return None

    def dropped(self, index: int) -> dict[str, int]:
        """How many of the file's points `points` leaves out, by reason."""
        return {}

    def check(self) -> None:  # noqa: B027
        """Refuse bad data, in checks too slow to repeat. Runs when the data has changed."""

    def check_labels(self) -> None:  # noqa: B027
        """Refuse labels that would give wrong scores. It runs after `check`, and for `results=`."""

    def prepare_points(self) -> None:  # noqa: B027
        """Check the point files and build what reading them needs. `results=` skips this."""

    def files(self) -> Iterable[Path | str]:
        """Every file that the frames depend on. A change to one outdates the caches."""
        return ()

    def benchmarks(self) -> Mapping[str, Callable[[Any], "Benchmark"]]:
        """By the names that metrics ask for."""
        return {"lidar": LidarBenchmark}

    def _open_root(self, root: str | Path, kind: str) -> Path:
        path = absolute(root)
        if not path.is_dir():
            raise missing_dataset(path, kind, "it is not a folder")
        self.simulated = (path / SIMULATED_MARK).is_file()
        return path

    def _field_columns(self, stored: Sequence[str]) -> list[int]:
        """Where the task's fields stand among those that the dataset has."""
        fields = self.split.task.points.sensor_fields
        if missing := [name for name in fields if name not in stored]:
            raise InputError(
                f"The model takes {', '.join(missing)}, but this dataset's points have only"
                f" {', '.join(stored)}. Change dataset.fields."
            )
        return [list(stored).index(name) for name in fields]


def missing_dataset(root: Path, kind: str, reason: str) -> InputError:
    return InputError(
        f"There is no {kind} dataset at dataset.root={root}: {reason}. Point dataset.root at your"
        f" copy, or write a small one with `pillars simulate format={kind.lower()} output=PATH`."
    )
