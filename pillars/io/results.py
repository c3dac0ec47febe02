"""A dataset's frames as a metric takes them, and the files that its results are kept in."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pillars.errors import InputError
from pillars.io import boxes_json
from pillars.structures import Detections, Objects


class Benchmark(ABC):
    """A reader's frames in the form that a metric takes, and the files that results are kept in."""

    def __init__(self, reader: Any) -> None:
        self.reader = reader

    @abstractmethod
    def truth(self, index: int) -> Any: ...

    @abstractmethod
    def result(self, index: int, found: Detections) -> Any: ...

    @abstractmethod
    def write(self, results: Mapping[int, Any], folder: Path) -> Path:
        """Save results, keyed by frame index -> what to pass as `results=`."""

    @abstractmethod
    def read(self, path: Path) -> dict[int, Any]:
        """Saved results for every frame, in the order in which the official kit takes them."""

    def notes(self) -> list[str]:
        """What the scores cover, if that is not everything."""
        return []

    def detections(self, index: int, result: Any) -> Detections:
        """The inverse of `result`, for the evaluation report."""
        raise NotImplementedError

    def kit_arguments(self, results: Mapping[int, Any], scratch: Path) -> list[str | Path]:
        """The arguments of this benchmark's script in `pillars.metrics.kits`."""
        raise NotImplementedError

    def _by_index(self, results: Mapping[str, Any], path: Path) -> dict[int, Any]:
        """Results by frame id -> by frame index, refusing a set with frames missing."""
        index = {name: number for number, name in enumerate(self.reader.ids)}
        if missing := [name for name in index if name not in results]:
            raise InputError(
                f"{path} lacks {len(missing)} of the split's {len(index)} frames, such as"
                f" {missing[0]}. Every frame needs an entry, even an empty one; or choose the"
                " frames with split=."
            )
        return {index[name]: result for name, result in results.items() if name in index}


class LidarBenchmark(Benchmark):
    """`Objects` and `Detections` as they are."""

    def truth(self, index: int) -> Objects:
        return self.reader.objects(index)

    def result(self, index: int, found: Detections) -> Detections:
        return found

    def detections(self, index: int, result: Detections) -> Detections:
        return result

    def write(self, results: Mapping[int, Detections], folder: Path) -> Path:
        path = folder / boxes_json.FILE_NAME
        boxes_json.write_boxes(path, {self.reader.ids[i]: found for i, found in results.items()})
        return path

    def read(self, path: Path) -> dict[int, Detections]:
        path = path / boxes_json.FILE_NAME if path.is_dir() else path
        results = self._by_index(boxes_json.read_boxes(path), path)
        names = self.reader.split.task.class_names
        return {index: found.for_classes(names) for index, found in results.items()}
