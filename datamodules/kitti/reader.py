"""KITTI's layout: training/ and testing/, each with velodyne, calib and label_2.

Other datasets borrow it, so the camera, the mount and the frames' names come from the files.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pillars.errors import InputError
from pillars.geometry.camera import Camera
from pillars.geometry.poses import lone_sweep
from pillars.io.arrays import read_floats, require_unscrambled, require_whole_rows
from pillars.io.cameras import image_size, photo_of
from pillars.io.cloud import finite_rows
from pillars.io.files import with_any_suffix
from pillars.io.kitti import Calibration, KittiObjects, read_road_plane
from pillars.io.points import SUFFIXES, read_points
from pillars.io.results import Benchmark
from pillars.reader import Split, missing_dataset
from pillars.sensor.profile import evenly
from pillars.structures import OTHER, Objects, label_names
from pillars.task import LAG

from ..camera_reader import CameraReader
from ..painting import ScoreSource
from .benchmark import KittiBenchmark
from .splits import listed_frames, official_splits

_KINDS = ("velodyne", "calib", "label_2", "planes", "image_2")
_PROBED_FRAMES = 4


class KittiReader(CameraReader):
    """camera_view: keep only the points that fall in the image, since only those are labelled.
    skip_missing: go on with the frames whose files are present.
    """

    def __init__(
        self,
        split: Split,
        root: str,
        camera_view: bool = True,
        skip_missing: bool = False,
        painting: ScoreSource | None = None,
    ) -> None:
        super().__init__(split, painting)
        self.root = self._open_root(root, "KITTI")
        self.camera_view, self.skip_missing = camera_view, skip_missing
        self.labelled = split.name != "test"
        self.folder = self.root / ("training" if self.labelled else "testing")
        if not self.folder.is_dir():
            raise missing_dataset(self.root, "KITTI", f"it has no folder {self.folder.name}")
        self.ids = listed_frames(self.root, self.folder, split.name)
        self._dropped: tuple[int, dict[str, int]] = -1, {}  # of the latest cloud
        official = official_splits().values()
        self.subset = not self.simulated and sorted(self.ids) not in official
        self._require_files("label_2" if self.labelled else "calib")

    def prepare_points(self) -> None:
        columns = self.split.task.points.columns
        self._require_files("velodyne")
        self._require_files("calib")
        raw = [p for p in map(self.point_file, range(len(self))) if p.suffix.lower() == ".bin"]
        self.columns = self._field_columns(columns)
        for path in raw:
            require_whole_rows(path, path.stat().st_size, columns)
        for path in evenly(raw, _PROBED_FRAMES):
            require_unscrambled(path, read_floats(path, columns))
        self.prepare_painting()

    def scan(self, index: int) -> np.ndarray:
        form, path = self.split.task.points, self.point_file(index)
        if path.suffix.lower() == ".bin":
            stored = read_floats(path, form.columns)
        else:
            stored = read_points(path, form.columns, form.columns).astype(np.float32)
        points = finite = finite_rows(stored)
        if self.camera_view:
            points = points.compress(self.calibration(index).camera().sees(points), 0)
        unseen = {"outside the camera's image (dataset.camera_view)": len(finite) - len(points)}
        self._dropped = index, {"not finite": len(stored) - len(finite)} | unseen
        points = points.take(self.columns, 1)
        if LAG in form.fields:  # KITTI has no earlier sweeps
            return lone_sweep(points, form.ego_radius)
        return points

    def dropped(self, index: int) -> dict[str, int]:
        if self._dropped[0] != index:
            self.scan(index)
        return self._dropped[1]

    def objects(self, index: int) -> Objects:
        rows, calibration = self._object_rows(index), self.calibration(index)
        boxes, labels = (
            calibration.lidar_boxes(rows),
            label_names(rows.names, self.split.task.class_names),
        )
        if self.camera_view:  # some datasets label all round, and those boxes lose their points
            labels[~calibration.shows(rows)] = OTHER
        return replace(Objects.of(boxes, labels), pasteable=rows.within("hard"))

    def class_names(self, index: int) -> list[str]:
        return self._object_rows(index).names.tolist()

    def why_not_used(self) -> str:
        return "lie outside the camera's image (dataset.camera_view)"

    def ground(self, index: int) -> np.ndarray | None:
        path = self.path("planes", index)
        return read_road_plane(path, self.calibration(index)) if path.is_file() else None

    def labels(self, index: int) -> KittiObjects:
        return KittiObjects.read(self.path("label_2", index))

    def calibration(self, index: int) -> Calibration:
        return _calibration(self.folder, self.ids[index])[0]

    def point_file(self, index: int) -> Path:
        return self.path("velodyne", index)

    def cameras(self, index: int) -> list[Camera]:
        return [kitti_camera(self.folder, self.ids[index])]

    def path(self, kind: str, index: int) -> Path:
        """Where the file is, or else where KITTI would have it."""
        folder, name = self.folder / kind, self.ids[index]
        if kind == "image_2":
            return photo_of(folder, name) or folder / f"{name}.png"
        if kind != "velodyne":
            return folder / f"{name}.txt"
        return with_any_suffix(folder, name, SUFFIXES) or folder / f"{name}.bin"

    def scan_files(self) -> Iterable[Path]:
        paths = (self.path(kind, index) for kind in _KINDS for index in range(len(self)))
        return filter(Path.is_file, paths)

    def benchmarks(self) -> Mapping[str, Callable[[Any], Benchmark]]:
        return {"kitti": KittiBenchmark, **super().benchmarks()}

    def _object_rows(self, index: int) -> KittiObjects:
        rows = self.labels(index)
        return rows.take(np.char.lower(rows.names) != "dontcare")

    def _require_files(self, kind: str) -> None:
        present = [self.path(kind, index).is_file() for index in range(len(self))]
        if all(present):
            return
        if not (self.skip_missing and any(present)):
            raise InputError(
                f"{present.count(False)} of the {len(self)} frames of the split {self.split.name}"
                f" have no {kind} file, such as {self.path(kind, present.index(False))}. Add"
                " them, or go on with the others: dataset.skip_missing=true"
            )
        self.skipped += present.count(False)
        self.ids = [name for name, here in zip(self.ids, present, strict=True) if here]


def kitti_camera(folder: Path, name: str) -> Camera:
    """The left colour camera of a frame in `training` or `testing`."""
    calibration, image = _calibration(folder, name)
    return calibration.camera(f"{folder.name}/image_2/{image}")


def _calibration(folder: Path, name: str) -> tuple[Calibration, str]:
    """With the name of the frame's image."""
    photo = photo_of(folder / "image_2", name)
    size = None if photo is None else image_size(photo)
    calibration = Calibration.read(folder / "calib" / f"{name}.txt", size)
    return calibration, photo.name if photo else f"{name}.png"
