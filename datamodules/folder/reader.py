"""Clouds and labels in any of the usual formats, matched by name."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from pillars.console import track
from pillars.errors import InputError, InputErrors
from pillars.geometry.conventions import better_convention
from pillars.geometry.poses import lone_sweep
from pillars.io.cloud import XYZI
from pillars.io.results import Benchmark
from pillars.reader import Reader, Split
from pillars.sensor.profile import evenly
from pillars.structures import OTHER, Objects, label_names

from ..cache import in_threads
from .benchmark import FolderBenchmark
from .files import FolderFiles
from .placement import recording_of
from .region import polygon, within

_FRAMES_FOR_CONVENTION = 32


class FolderReader(Reader):
    """conf/dataset/folder.yaml explains the arguments."""

    has_empty_boxes = True

    def __init__(
        self,
        split: Split,
        root: str,
        clouds: str | None = None,
        labels: str | None = None,
        convention: str | Sequence[str] | None = None,
        region: Sequence[Sequence[float]] | None = None,
        dtype: str = "float32",
        adapt: bool = True,
    ) -> None:
        super().__init__(split)
        columns = split.task.points.columns
        self.root = self._open_root(root, "folder")
        self.folder = FolderFiles(self.root, clouds, labels, convention, columns, dtype, adapt)
        self.convention, self.notes = self.folder.convention, self.folder.notes(splits=())
        self._checks_convention = convention is None
        self.region = polygon(region)
        listed = self.folder.splits.frames(split.name)
        labelled = [name for name in listed if name in self.folder.layout.labels]
        self.ids, self.labelled = labelled or listed, bool(labelled) or not listed
        self._dropped: tuple[int, dict[str, int]] = -1, {}  # of the latest cloud

    def points(self, index: int) -> np.ndarray:
        form, name = self.split.task.points, self.ids[index]
        needed = list(form.sensor_fields)
        optional = list(form.fields[len(needed) :])
        # A model from another sensor can do without: the sensor fit takes zeros for no intensity.
        if needed[3:] == ["intensity"] and self.folder.placement.adapt and not self.split.training:
            optional.insert(0, needed.pop())
        cloud = self.folder.cloud(name, needed, optional)
        points = cloud.points
        if "intensity" in optional and "intensity" not in cloud.fields:
            points = np.insert(points, 3, 0, 1)
        if points.shape[1] < len(form.fields):  # no lag
            points = lone_sweep(points, form.ego_radius)
        count = len(points)
        if self.region is not None and self.split.training:
            points = points.compress(within(points, self.region), 0)
        self._dropped = index, cloud.dropped | {"outside the labelled region": count - len(points)}
        return points

    def objects(self, index: int) -> Objects:
        """In scoring, the labels outside the region do not count."""
        names, boxes = self.folder.labels(self.ids[index])
        labels = label_names(names, self.split.task.class_names)
        if self.region is not None and not self.split.training:
            labels[~within(boxes, self.region)] = OTHER
        return Objects.of(boxes, labels)

    def class_names(self, index: int) -> list[str]:
        return self.folder.labels(self.ids[index])[0]

    def why_not_used(self) -> str:
        return "lie outside dataset.region"

    def recording(self, index: int) -> str:
        return recording_of(self.ids[index])

    def point_file(self, index: int) -> Path:
        return self.folder.layout.clouds[self.ids[index]]

    def dropped(self, index: int) -> dict[str, int]:
        if self._dropped[0] != index:
            self.points(index)
        return self._dropped[1]

    def check(self) -> None:
        counts = in_threads(lambda index: len(self.points(index)), range(len(self)))
        sum(track(counts, "Checking clouds", len(self)))

    def check_labels(self) -> None:
        if faults := self.folder.layout.faults:
            raise InputErrors(*faults)
        if not (self._checks_convention and self.labelled):
            return
        doubt = self._doubt_about(self.ids)
        if not doubt and len(self) < min(_FRAMES_FOR_CONVENTION, len(self.folder.layout.labels)):
            doubt = self._doubt_about(list(self.folder.layout.labels))  # they say more together
        if doubt:
            raise InputError(f"{doubt} (If they are right as they are, give dataset.convention=[])")

    def files(self) -> Iterable[Path]:
        layout = self.folder.layout
        own = (s for name in self.ids for s in layout.labels.get(name, ()) if isinstance(s, Path))
        return [*map(self.point_file, range(len(self))), *own, *layout.shared_files]

    def benchmarks(self) -> Mapping[str, Callable[[Any], Benchmark]]:
        return {"lidar": FolderBenchmark}

    def _doubt_about(self, names: Sequence[str]) -> str | None:
        frames = []
        for name in evenly(names, _FRAMES_FOR_CONVENTION):
            with suppress(InputError):  # it is reported if its split is used
                xyz = np.ascontiguousarray(self.folder.cloud(name, XYZI[:3]).points)
                frames.append((xyz, self.folder.labels(name)[1]))
        if verdict := better_convention(frames):
            return verdict.message(self.convention)
        # Round things hold the same points at any yaw.
        yaws = np.abs(np.concatenate([np.zeros(0), *(boxes[:, 6] for _, boxes in frames)]))
        if (yaws > 4 * np.pi).sum() > len(yaws) / 10:
            return f"Yaw goes up to {yaws.max():.0f}. Set dataset.convention=[degrees]"
        return None
