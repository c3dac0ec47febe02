"""Clouds and labels in any of the usual formats, matched by name."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pillars.console import track
from pillars.errors import InputError, InputErrors
from pillars.geometry import points_in_boxes
from pillars.geometry.conventions import better_convention
from pillars.geometry.poses import lone_sweep
from pillars.io.results import Benchmark
from pillars.reader import Reader, Split
from pillars.sensor.profile import evenly
from pillars.structures import OTHER, Frame, Objects, label_names

from ..cache import in_threads
from .benchmark import FolderBenchmark
from .files import FolderFiles
from .placement import recording_of
from .region import polygon, within

_FRAMES_FOR_CONVENTION = 32


class FolderReader(Reader):
    """conf/dataset/folder.yaml explains the arguments."""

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
        self.convention, self.notes = self.folder.convention, self.folder.notes()
        self._checks_convention = convention is None and split.training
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
        if self.region is not None:
            points = points.compress(within(points, self.region), 0)
        self._dropped = index, cloud.dropped | {"outside the labelled region": count - len(points)}
        return points

    def objects(self, index: int) -> Objects:
        names, boxes = self.folder.labels(self.ids[index])
        return Objects.of(boxes, label_names(names, self.split.task.class_names))

    def class_names(self, index: int) -> list[str]:
        """As they are written, row for row with `objects`."""
        return self.folder.labels(self.ids[index])[0]

    def frame(self, index: int) -> Frame:
        frame = super().frame(index)
        if not self.split.training:
            return frame
        seen = points_in_boxes(frame.points, frame.objects.boxes).any(1)
        objects = replace(frame.objects, labels=np.where(seen, frame.objects.labels, OTHER))
        return replace(frame, objects=objects)

    def recording(self, index: int) -> str:
        return recording_of(self.ids[index])

    def point_file(self, index: int) -> Path:
        return self.folder.layout.clouds[self.ids[index]]

    def dropped(self, index: int) -> dict[str, int]:
        if self._dropped[0] != index:
            self.points(index)
        return self._dropped[1]

    def check(self) -> None:
        if faults := self.folder.layout.faults:
            raise InputErrors(*faults)
        counts = in_threads(lambda index: len(self.points(index)), range(len(self)))
        if not sum(track(counts, "Checking clouds", len(self))):
            raise InputError(
                f"No cloud of the split {self.split.name} has a point in dataset.region."
            )
        if self._checks_convention and (doubt := self._doubt_about_boxes()):
            raise InputError(f"{doubt} (If they are right as they are, give dataset.convention=[])")

    def files(self) -> Iterable[Path]:
        layout = self.folder.layout
        own = (s for name in self.ids for s in layout.labels.get(name, ()) if isinstance(s, Path))
        return [*map(self.point_file, range(len(self))), *own, *layout.shared_files]

    def benchmarks(self) -> Mapping[str, Callable[[Any], Benchmark]]:
        return {"lidar": FolderBenchmark}

    def _doubt_about_boxes(self) -> str | None:
        boxes = {i: self.objects(i).boxes for i in evenly(range(len(self)), _FRAMES_FOR_CONVENTION)}
        if verdict := better_convention((self.points(i), own) for i, own in boxes.items()):
            return verdict.message(self.convention)
        # Round things hold the same points at any yaw.
        yaws = np.abs(np.concatenate(list(boxes.values()))[:, 6])
        if (yaws > 4 * np.pi).sum() > len(yaws) / 10:
            return f"Yaw goes up to {yaws.max():.0f}. Set dataset.convention=[degrees]"
        return None
