"""nuScenes in its own layout. Frames are in the top LiDAR's frame at the keyframe."""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pillars.errors import InputError
from pillars.geometry.camera import Camera
from pillars.geometry.poses import merge_sweeps, transform_boxes, turn_vectors
from pillars.io.arrays import read_floats, require_whole_rows
from pillars.io.cloud import finite_rows
from pillars.io.nuscenes import CATEGORIES, global_boxes
from pillars.io.results import Benchmark
from pillars.reader import Split
from pillars.structures import OTHER, Objects, label_names

from ..camera_reader import CameraReader
from ..painting import ScoreSource
from .benchmark import NuScenesBenchmark
from .cameras import CameraIndex
from .index import open_index, table_files
from .splits import choose_scenes, find_version


class NuScenesReader(CameraReader):
    """At the start of a scene there are fewer sweeps; none is repeated or borrowed.

    version: the tables' folder; by default it is detected.
    skip_missing: go on with the scenes whose point files are all present.
    painting: all the sweeps are painted from the keyframe's images.
    """

    def __init__(
        self,
        split: Split,
        root: str,
        version: str | None = None,
        skip_missing: bool = False,
        painting: ScoreSource | None = None,
    ) -> None:
        super().__init__(split, painting)
        self.root, self.skip_missing = self._open_root(root, "nuScenes"), skip_missing
        self.version = find_version(self.root, split.name, version)
        self.index = open_index(self.root / self.version, split.cache)
        held = self.index["scenes"]
        if not len(held):
            raise InputError(f"{self.root / self.version / 'scene.json'} holds no scenes.")
        scenes, whole = choose_scenes(split.name, self.version, held.tolist())
        self.subset = not whole and not self.simulated
        self.labelled = len(self.index["annotations"]) > 0
        samples = self.index["samples"]
        self._use(samples[np.isin(held, scenes)[samples["scene"]]])
        # Lyft has plain names for its categories, and -1 for every count of points.
        self.has_empty_boxes = bool((self.index["annotations"]["lidar_points"][:1000] < 0).any())
        class_of = {category: name for name, group in CATEGORIES.items() for category in group}
        self.category_classes = [
            class_of.get(name, name) for name in self.index["categories"].tolist()
        ]
        self._labels = label_names(self.category_classes, split.task.class_names)

    def prepare_points(self) -> None:
        columns = self.split.task.points.columns
        self.columns = self._field_columns(columns)
        chains = self._chains(self.samples["sweep"])
        needed = np.unique(chains[chains >= 0])
        present = np.ones(len(self.index["sweeps"]) + 1, bool)  # the last stands for no sweep
        for sweep, path in zip(needed.tolist(), self._paths(needed), strict=True):
            try:
                require_whole_rows(path, os.stat(path).st_size, columns)  # noqa: PTH116
            except FileNotFoundError:
                present[sweep] = False
        if not present.all():
            self._handle_missing(chains, present)
        self.prepare_painting()

    def scan(self, index: int) -> np.ndarray:
        form = self.split.task.points
        chain = self._chains(self.samples["sweep"][index : index + 1])[0]
        chain = chain[chain >= 0]
        sweeps = self.index["sweeps"][chain]
        clouds = [read_floats(Path(path), form.columns) for path in self._paths(chain)]
        # Subtracted as integers: in single precision, neighbouring timestamps are equal.
        lags = (sweeps["timestamp"][0] - sweeps["timestamp"]) / 1e6
        merged = merge_sweeps(clouds, sweeps["pose"], lags, form.ego_radius, self.columns)
        return finite_rows(merged[:, : len(form.fields)])

    def objects(self, index: int) -> Objects:
        rows = self.annotations(index)
        sensor_from_world = np.linalg.inv(self.keyframe(index)["pose"])
        boxes = global_boxes(rows["translation"], rows["size"], rows["rotation"])
        seen = (rows["lidar_points"] != 0) | (rows["radar_points"] > 0)
        return Objects.of(
            transform_boxes(boxes, sensor_from_world),
            np.where(seen, self._labels[rows["category"]], OTHER),
            turn_vectors(rows["velocity"], sensor_from_world),
        )

    def class_names(self, index: int) -> list[str]:
        return [self.category_classes[kind] for kind in self.annotations(index)["category"]]

    def annotations(self, index: int) -> np.ndarray:
        sample = self.samples[index]
        return self.index["annotations"][sample["first"] : sample["stop"]]

    def keyframe(self, index: int) -> np.void:
        return self.index["sweeps"][self.samples["sweep"][index]]

    def cameras(self, index: int) -> list[Camera]:
        cloud = self.keyframe(index)["file"].decode()
        if not (cameras := self._camera_index[cloud.rpartition("/")[2]]):
            raise InputError(
                f"The tables in {self.root / self.version} list no camera for {cloud}."
            )
        return cameras

    def scan_files(self) -> Iterable[Path | str]:
        chains = self._chains(self.samples["sweep"])
        return [
            *table_files(self.root / self.version),
            *self._paths(np.unique(chains[chains >= 0])),
        ]

    def benchmarks(self) -> Mapping[str, Callable[[Any], Benchmark]]:
        return {"nuscenes": NuScenesBenchmark, **super().benchmarks()}

    @cached_property
    def _camera_index(self) -> CameraIndex:
        return CameraIndex(self.root / self.version, self.split.cache)

    def _use(self, samples: np.ndarray) -> None:
        self.samples = samples
        self.ids = samples["token"].astype(str).tolist()

    def _chains(self, keyframes: np.ndarray) -> np.ndarray:
        """(F,) keyframes -> (F, sweeps) each one's sweeps, newest first; -1 before its scene."""
        previous, chain = self.index["sweeps"]["previous"], [keyframes]
        for _ in range(1, self.split.task.points.sweeps):
            chain.append(np.where(chain[-1] < 0, -1, previous[chain[-1]]))
        return np.stack(chain, 1)

    def _paths(self, sweeps: np.ndarray) -> list[str]:
        # Strings, since trainval has 300,000 of them and a Path is slow to make.
        root = os.fspath(self.root)
        return [f"{root}/{file.decode()}" for file in self.index["sweeps"]["file"][sweeps].tolist()]

    def _handle_missing(self, chains: np.ndarray, present: np.ndarray) -> None:
        scenes, here = self.samples["scene"], present[chains]
        usable = ~np.isin(scenes, scenes[~here.all(1)])
        if self.skip_missing and usable.any():
            self.skipped = int((~usable).sum())
            self._use(self.samples[usable])
            return
        ways = ["complete the download"]
        if depth := int(here.all(0).argmin()):
            ways.append(f"use fewer sweeps (dataset.sweeps={depth})")
        if usable.any():
            whole = len(set(scenes[usable]))
            ways.append(f"use the {whole} scenes that are present (dataset.skip_missing=true)")
        elif not depth and set(scenes) - set(scenes[~here[:, 0]]):
            ways.append("use the keyframes present (dataset.sweeps=1 dataset.skip_missing=true)")
        missing = np.flatnonzero(~present)
        raise InputError(
            f"{len(missing)} of the {len(np.unique(chains[chains >= 0]))} point files of the split"
            f" {self.split.name} are missing, {int((~here[:, 0]).sum())} of them keyframes, such"
            f" as {self._paths(missing[:1])[0]}. To go on, {', or '.join(ways)}."
        )
