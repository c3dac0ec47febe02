"""KITTI in its own layout: training/ and testing/, each with velodyne, calib and label_2."""

import struct
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pillars.errors import InputError, suggestion
from pillars.geometry.camera import Camera
from pillars.geometry.poses import lone_sweep
from pillars.io.cloud import finite_rows
from pillars.io.files import official_split, read_rows
from pillars.io.kitti import Calibration, KittiObjects, read_road_plane
from pillars.io.points import read_floats, require_whole_rows
from pillars.io.results import Benchmark
from pillars.reader import Split, missing_dataset
from pillars.structures import Objects, label_names
from pillars.task import LAG

from ..camera_reader import CameraReader
from ..painting import ScoreSource
from .benchmark import KittiBenchmark

_SUFFIXES = {
    "velodyne": ".bin",
    "calib": ".txt",
    "label_2": ".txt",
    "planes": ".txt",
    "image_2": ".png",
}
_TEST_FRAMES = 7518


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
        self.ids = self._listed_frames()
        official = _official_splits().values()
        self.subset = not self.simulated and sorted(self.ids) not in official
        self._require_files("label_2" if self.labelled else "calib")

    def prepare_points(self) -> None:
        self.columns = self._field_columns(self.split.task.points.columns)
        self._require_files("velodyne")
        self._require_files("calib")
        for index in range(len(self)):
            path = self.path("velodyne", index)
            require_whole_rows(path, path.stat().st_size, self.split.task.points.columns)
        self.prepare_painting()

    def scan(self, index: int) -> np.ndarray:
        form = self.split.task.points
        points = finite_rows(read_floats(self.path("velodyne", index), form.columns))
        if self.camera_view:
            points = points.compress(self.calibration(index).camera().sees(points), 0)
        points = points.take(self.columns, 1)
        if LAG in form.fields:  # KITTI has no earlier sweeps
            return lone_sweep(points, form.ego_radius)
        return points

    def objects(self, index: int) -> Objects:
        rows = self.labels(index)
        rows = rows.take(np.char.lower(rows.names) != "dontcare")
        labels = label_names(rows.names, self.split.task.class_names)
        objects = Objects.of(self.calibration(index).lidar_boxes(rows), labels)
        return replace(objects, pasteable=rows.within("hard"))

    def ground(self, index: int) -> np.ndarray | None:
        path = self.path("planes", index)
        return read_road_plane(path, self.calibration(index)) if path.is_file() else None

    def labels(self, index: int) -> KittiObjects:
        return KittiObjects.read(self.path("label_2", index))

    def calibration(self, index: int) -> Calibration:
        return Calibration.read(self.path("calib", index), _png_size(self.path("image_2", index)))

    def point_file(self, index: int) -> Path:
        return self.path("velodyne", index)

    def cameras(self, index: int) -> list[Camera]:
        return [kitti_camera(self.folder, self.ids[index])]

    def path(self, kind: str, index: int) -> Path:
        return self.folder / kind / (self.ids[index] + _SUFFIXES[kind])

    def scan_files(self) -> Iterable[Path]:
        paths = (self.path(kind, index) for kind in _SUFFIXES for index in range(len(self)))
        return filter(Path.is_file, paths)

    def benchmarks(self) -> Mapping[str, Callable[[Any], Benchmark]]:
        return {"kitti": KittiBenchmark, **super().benchmarks()}

    def _listed_frames(self) -> list[str]:
        name = self.split.name
        if not isinstance(name, str):
            return list(dict.fromkeys(map(_frame_id, name)))
        lists = {
            p.stem.lower(): p for p in self.root.glob("ImageSets/*") if p.suffix.lower() == ".txt"
        }
        parts = [name.lower()]
        if name == "trainval" and name not in lists:
            parts = ["train", "val"]
        frames = []
        for part in parts:
            if part in lists:
                frames += _read_frame_list(lists[part])
            elif part in (official := _official_splits()):
                frames += official[part]
            else:
                raise InputError(
                    f"KITTI has no split {name}. {suggestion(name, [*official, *lists])}"
                )
        return list(dict.fromkeys(frames))

    def _require_files(self, kind: str) -> None:
        present = [self.path(kind, index).is_file() for index in range(len(self))]
        if all(present):
            return
        if not (self.skip_missing and any(present)):
            raise InputError(
                f"{present.count(False)} of the {len(self)} frames of the split {self.split.name}"
                f" have no {kind} file, such as {self.path(kind, present.index(False))}. Complete"
                " the download, or go on with the others: dataset.skip_missing=true"
            )
        self.skipped += present.count(False)
        self.ids = [name for name, here in zip(self.ids, present, strict=True) if here]


def kitti_camera(folder: Path, name: str) -> Camera:
    """The left colour camera of a frame in `training` or `testing`."""
    image = f"{folder.name}/image_2/{name}.png"
    found = Calibration.read(folder / "calib" / f"{name}.txt", _png_size(folder.parent / image))
    return found.camera(image)


def _official_splits() -> dict[str, list[str]]:
    train, val = official_split("kitti_train"), official_split("kitti_val")
    test = [f"{number:06}" for number in range(_TEST_FRAMES)]
    return {"train": train, "val": val, "trainval": sorted(train + val), "test": test}


def _read_frame_list(path: Path) -> list[str]:
    rows = read_rows(path)
    for line, words in rows:
        if len(words) > 1 or Path(words[0]).name != words[0]:
            raise InputError(
                f"{path}, line {line}: each line must hold one frame id, such as 000123."
            )
    return [_frame_id(words[0]) for _, words in rows]


def _frame_id(word: str) -> str:
    return word.zfill(6) if word.isdigit() else word  # spreadsheets strip the zeros


def _png_size(path: Path) -> tuple[int, int] | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        header = file.read(24)
    if len(header) < 24 or not header.startswith(b"\x89PNG"):
        raise InputError(f"{path} is not a PNG image. Copy it again, or remove it.")
    return struct.unpack(">II", header[16:])
