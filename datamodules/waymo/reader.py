"""Waymo's split folders: training, validation and testing. Frames are in the vehicle's frame."""

import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pillars.console import say, track
from pillars.errors import InputError, require_choice, require_count
from pillars.geometry.poses import merge_sweeps, turn_vectors
from pillars.io.cloud import finite_rows
from pillars.io.results import Benchmark
from pillars.io.waymo.objects import CLASSES, FrameKey
from pillars.io.waymo.range_images import COLUMNS, LIDARS
from pillars.reader import Reader, Split, missing_dataset
from pillars.structures import OTHER, Objects, label_names

from ..cache import in_threads, is_whole
from .benchmark import WaymoBenchmark
from .parquet import ParquetSegment
from .segment import Segment, Sensors
from .tfrecords import RecordSegment

_FOLDERS = {
    "train": ["training"],
    "val": ["validation"],
    "test": ["testing"],
    "trainval": ["training", "validation"],
}
_OFFICIAL_SEGMENTS = {"training": 798, "validation": 202, "testing": 150}
_DECODED_FRAME_BYTES = 21 * 190_000  # per point, and the points of a usual frame


class WaymoReader(Reader):
    """A split is train, val, trainval, test, another folder in the root, or segment names.

    interval, val_interval: use every n-th frame of each segment, in training and in evaluation.
    keep_no_label_zones: keep the points where Waymo has not labelled the objects.
    skip_missing: go on with the v2 segments that have all their components.
    submission: the leaderboard entry's details; with an `account_name`, its archive is written.
    """

    heavy_points = True  # range images are decoded into a cache first

    def __init__(
        self,
        split: Split,
        root: str,
        interval: int = 1,
        val_interval: int = 1,
        lidars: Sequence[str] = LIDARS,
        returns: int = 2,
        keep_no_label_zones: bool = True,
        skip_missing: bool = False,
        submission: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(split)
        self.interval = interval if split.training else val_interval
        require_count("dataset.interval and val_interval", self.interval)
        require_count("dataset.returns", returns, most=2)
        for name in lidars:
            require_choice("dataset.lidars", name, LIDARS)
        self.sensors = Sensors(tuple(sorted(LIDARS.index(name) + 1 for name in lidars)), returns)
        self.keep_no_label_zones, self.skip_missing = keep_no_label_zones, skip_missing
        self.submission = {key: value for key, value in (submission or {}).items() if value}
        self.root = self._open_root(root, "Waymo")
        self.labelled = split.name not in ("test", "testing")
        self._labels = np.array([OTHER, *label_names(CLASSES, split.task.class_names)])
        self._lost_segments = 0
        segments = self._complete(self._find_segments(), lambda segment: segment.label_files())
        if fresh := [segment for segment in segments if not is_whole(segment.index_folder)]:
            say(f"Indexing {len(fresh)} segments: up to {3 * len(fresh)} MB in {fresh[0].cache}")
            list(track(in_threads(Segment.build_index, fresh), "Indexing", len(fresh)))
        self._use(segments)

    def prepare_points(self) -> None:
        self.columns = self._field_columns(COLUMNS)
        self._use(self._complete(self.segments, lambda segment: segment.point_files()))
        needs = [(s, self._needed_frames(number)) for number, s in enumerate(self.segments)]
        if fresh := [frames for segment, frames in needs if segment.needs_decoding(frames)]:
            self._state_disk_cost(len(fresh), sum(map(len, fresh)))
        decoded = in_threads(lambda need: need[0].prepare_points(need[1]), needs)
        list(track(decoded, "Decoding", len(needs)))

    def points(self, index: int) -> np.ndarray:
        form = self.split.task.points
        segment, newest = self.locate(index)
        history = list(range(newest, max(newest - form.sweeps, -1), -1))
        frames = segment.index()["frames"][history]
        scans = [segment.scan(frame) for frame in history]
        clouds = [s.points if self.keep_no_label_zones else s.points[~s.unlabelled] for s in scans]
        lags = (frames["timestamp"][0] - frames["timestamp"]) / 1e6
        merged = merge_sweeps(clouds, frames["pose"], lags, form.ego_radius, self.columns)
        return finite_rows(merged[:, : len(form.fields)])

    def objects(self, index: int) -> Objects:
        segment, frame = self.locate(index)
        rows = segment.labels(frame)
        labels = np.where(rows["points"] > 0, self._labels[rows["type"]], OTHER)
        vehicle_from_world = np.linalg.inv(segment.index()["frames"]["pose"][frame])
        return Objects.of(rows["box"], labels, turn_vectors(rows["velocity"], vehicle_from_world))

    def class_names(self, index: int) -> list[str]:
        segment, frame = self.locate(index)
        return [("Unknown", *CLASSES)[kind] for kind in segment.labels(frame)["type"]]

    def locate(self, index: int) -> tuple[Segment, int]:
        number, frame = self._places[index].tolist()
        return self.segments[number], frame

    def key(self, index: int) -> FrameKey:
        context, _, timestamp = self.ids[index].rpartition("/")
        return context, int(timestamp)

    def files(self) -> Iterable[Path]:
        return sorted(
            {path for s in self.segments for path in (*s.label_files(), *s.point_files())}
        )

    def benchmarks(self) -> Mapping[str, Callable[[Any], Benchmark]]:
        return {"waymo": WaymoBenchmark, **super().benchmarks()}

    def _find_segments(self) -> list[Segment]:
        name = self.split.name
        if isinstance(name, str) and (name in _FOLDERS or (self.root / name).is_dir()):
            return [s for folder in _FOLDERS.get(name, [name]) for s in self._split_folder(folder)]
        self.subset = True
        folders = [self.root, *filter(Path.is_dir, sorted(self.root.iterdir()))]
        held = {
            segment.name: segment for folder in folders for segment in self._segments_in(folder)
        }
        names = [name] if isinstance(name, str) else name
        if unknown := [segment for segment in names if segment not in held]:
            raise InputError(
                f"{unknown[0]} is not one of {', '.join(_FOLDERS)}, nor a folder or a segment in"
                f" {self.root}."
            )
        return [held[segment] for segment in names]

    def _split_folder(self, name: str) -> list[Segment]:
        segments = self._segments_in(self.root / name)
        if not segments:
            raise missing_dataset(self.root, "Waymo", f"{name}/ has no .tfrecord or Parquet files")
        official = _OFFICIAL_SEGMENTS.get(name)
        if len(segments) != official and not self.simulated:
            self.subset = True
            if official:
                say(f"{name}/ has {len(segments)} of the {official} segments; using those.")
        return segments

    def _segments_in(self, folder: Path) -> list[Segment]:
        cache, sensors = self.split.cache, self.sensors
        if records := sorted(folder.glob("[!.]*.tfrecord")):
            return [RecordSegment(path, cache, sensors) for path in records]
        components = ("lidar", "lidar_box", "vehicle_pose")
        names = sorted(
            {p.stem for part in components for p in folder.glob(f"{part}/[!._]*.parquet")}
        )
        return [ParquetSegment(folder, name, cache, sensors, self.labelled) for name in names]

    def _complete(
        self, segments: list[Segment], files: Callable[[Segment], list[Path]]
    ) -> list[Segment]:
        missing = [[path for path in files(segment) if not path.is_file()] for segment in segments]
        whole = [segment for segment, lacks in zip(segments, missing, strict=True) if not lacks]
        if len(whole) < len(segments):
            if not (self.skip_missing and whole):
                raise InputError(
                    f"{len(segments) - len(whole)} of the {len(segments)} segments of the split"
                    f" {self.split.name} lack files, such as {next(filter(None, missing))[0]}."
                    " Complete the download, or go on with the others: dataset.skip_missing=true"
                )
            self._lost_segments += len(segments) - len(whole)
        return whole

    def _use(self, segments: list[Segment]) -> None:
        # How many frames a lost segment had is unknown; it counts as one.
        self.segments, self.skipped = segments, self._lost_segments
        ids, places = [], []
        for number, index in enumerate(segment.index() for segment in segments):
            times = index["frames"]["timestamp"].tolist()
            chosen = range(0, len(times), self.interval)
            ids += [f"{index['context'][0]}/{times[frame]}" for frame in chosen]
            places += [(number, frame) for frame in chosen]
            self.skipped += len(times) - len(chosen)
        self.ids, self._places = ids, np.array(places, np.int32).reshape(-1, 2)

    def _needed_frames(self, number: int) -> list[int]:
        newest = self._places[self._places[:, 0] == number, 1]
        history = newest[:, None] - np.arange(self.split.task.points.sweeps)
        return np.unique(history[history >= 0]).tolist()

    def _state_disk_cost(self, segments: int, frames: int) -> None:
        cost, free = frames * _DECODED_FRAME_BYTES, shutil.disk_usage(self.split.cache).free
        say(
            f"Decoding {frames} frames of {segments} segments: about {cost / 1e9:.2f} GB of disk in"
            f" {self.split.cache}, where {free / 1e9:.0f} GB are free."
        )
        if cost > free and not self.simulated:
            raise InputError("That will not fit. Choose another cache=, or raise dataset.interval.")
