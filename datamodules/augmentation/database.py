"""Every training object with its points, for pasting."""

import shutil
from pathlib import Path

import numpy as np

from pillars.console import say, track
from pillars.geometry import points_in_boxes
from pillars.reader import Reader
from pillars.structures import OTHER, Frame, Objects
from pillars.task import LAG

from ..cache import Arrays, cached, digest, in_threads, save_arrays

_FRAMES_PER_SHARD = 200  # what an interrupted build loses, per thread
_COLUMNS = ("boxes", "labels", "velocity", "sizes")


class ObjectDatabase:
    def __init__(self, reader: Reader, key: str, min_points: int) -> None:
        folder = reader.split.cache / "objects" / digest(key, min_points)
        shards = folder.with_name(f"{folder.name}.shards")
        self._arrays = cached(folder, lambda partial: _build(reader, min_points, shards, partial))
        shutil.rmtree(shards, ignore_errors=True)

    def of_class(self, label: int) -> np.ndarray:
        """The numbers of a class's objects."""
        return self._arrays["by_class"][slice(*self._arrays["class_starts"][label : label + 2])]

    def objects(self, numbers: np.ndarray) -> Objects:
        return Objects.of(*(self._arrays[name][numbers] for name in _COLUMNS[:3]))

    def points(self, number: int) -> np.ndarray:
        return np.array(self._arrays["points"][slice(*self._arrays["starts"][number : number + 2])])


def points_of_objects(points: np.ndarray, objects: Objects, has_lag: bool) -> np.ndarray:
    """-> (M, N) which points belong to each object. In older sweeps it stood further back."""
    velocity = np.nan_to_num(objects.velocity)
    if not (has_lag and velocity.any() and len(points)):
        return points_in_boxes(points, objects.boxes)
    inside = np.empty((len(objects), len(points)), bool)
    lags = points[:, -1]
    for lag in np.unique(lags):
        boxes, sweep = objects.boxes.copy(), np.flatnonzero(lags == lag)
        boxes[:, :2] -= velocity * lag
        inside[:, sweep] = points_in_boxes(points[sweep], boxes)
    return inside


def _build(reader: Reader, min_points: int, shard_folder: Path, folder: Path) -> None:
    def shard(start: int) -> Path:
        frames = range(start, min(start + _FRAMES_PER_SHARD, len(reader)))
        return cached(
            shard_folder / str(start), lambda f: _build_shard(reader, frames, min_points, f)
        ).folder

    say(f"Collecting the objects of {len(reader)} frames for pasting, in {folder.parent}")
    starts = range(0, len(reader), _FRAMES_PER_SHARD)
    shards = list(track(in_threads(shard, starts), "Collecting objects", len(starts)))
    joined = {
        name: np.concatenate([np.array(Arrays(s)[name]) for s in shards]) for name in _COLUMNS
    }
    offsets = np.cumsum([0, *joined.pop("sizes")])
    by_class = np.argsort(joined["labels"], kind="stable")
    task = reader.split.task
    class_starts = np.searchsorted(joined["labels"][by_class], np.arange(len(task.classes) + 1))
    save_arrays(folder, starts=offsets, by_class=by_class, class_starts=class_starts, **joined)
    shape = (int(offsets[-1]), len(task.points.fields))
    with (folder / "points.npy").open("wb") as file:  # shard by shard: it may not fit in memory
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f4", "fortran_order": False, "shape": shape}
        )
        for path in shards:
            file.write(Arrays(path)["points"].tobytes())


def _build_shard(reader: Reader, frames: range, min_points: int, folder: Path) -> None:
    fields = reader.split.task.points.fields
    kept, clouds = [], []
    for frame in map(reader.frame, frames):
        objects, own_clouds = _cut_out(frame, LAG in fields, min_points)
        kept.append(objects)
        clouds += own_clouds
    joined = Objects.join(kept)
    save_arrays(
        folder,
        boxes=joined.boxes,
        labels=joined.labels,
        velocity=joined.velocity,
        sizes=np.array([len(cloud) for cloud in clouds], np.int64),
        points=np.concatenate([np.zeros((0, len(fields))), *clouds], dtype=np.float32),
    )


def _cut_out(frame: Frame, has_lag: bool, min_points: int) -> tuple[Objects, list[np.ndarray]]:
    objects = frame.objects.take(frame.objects.pasteable & (frame.objects.labels != OTHER))
    inside = points_of_objects(frame.points, objects, has_lag)
    enough = inside.sum(1) >= min_points
    return objects.take(enough), [frame.points[mask] for mask in inside[enough]]
