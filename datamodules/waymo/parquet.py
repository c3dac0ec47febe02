"""v2: a Parquet file per segment and component.

Parquet cannot serve a single frame quickly, so the frames in use are decoded once into a cache.
"""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from pillars.errors import InputError, reported_as
from pillars.io.waymo import columns
from pillars.io.waymo.range_images import Lidar, Scan, no_points

from ..cache import Arrays, cached, digest, is_whole, save_arrays, stamp
from .segment import FRAME, LABEL, Segment, Sensors


class ParquetSegment(Segment):
    def __init__(
        self, folder: Path, name: str, cache: Path, sensors: Sensors, labelled: bool
    ) -> None:
        super().__init__(name, cache, sensors)
        self.folder, self.labelled = folder, labelled

    def label_files(self) -> list[Path]:
        return list(map(self._path, ["vehicle_pose", *["lidar_box"] * self.labelled]))

    def point_files(self) -> list[Path]:
        return list(map(self._path, ["vehicle_pose", "lidar", "lidar_calibration", "lidar_pose"]))

    def needs_decoding(self, frames: Sequence[int]) -> bool:
        return not is_whole(self._points_folder(frames))

    def prepare_points(self, frames: Sequence[int]) -> None:
        self._points = cached(self._points_folder(frames), lambda f: self._decode(frames, f)).folder

    def scan(self, frame: int) -> Scan:
        arrays = Arrays(self._points)
        return Scan(np.array(arrays[f"{frame}-points"]), np.array(arrays[f"{frame}-zones"]))

    def _read_index(self) -> tuple[str, np.ndarray, np.ndarray]:
        poses = self._table("vehicle_pose", [columns.TIME, columns.POSE]).sort_by(columns.TIME)
        frames = np.zeros(len(poses), FRAME)
        frames["timestamp"], frames["may_have_zones"] = poses[columns.TIME], True
        frames["pose"] = np.reshape(poses[columns.POSE].to_pylist(), (-1, 4, 4))
        if not self.labelled:
            return self.name, frames, np.zeros(0, LABEL)
        counts = {"type": columns.TYPE, "points": columns.POINTS, "difficulty": columns.DIFFICULTY}
        names = [columns.TIME, *columns.BOX, *columns.SPEED, *counts.values()]
        boxes = self._table("lidar_box", names).sort_by(columns.TIME)
        if not np.isin(boxes[columns.TIME], frames["timestamp"]).all():
            raise InputError(
                f"{self._path('vehicle_pose')} lacks labelled frames. Download it again."
            )
        labels = np.zeros(len(boxes), LABEL)
        labels["frame"] = np.searchsorted(frames["timestamp"], boxes[columns.TIME])
        labels["box"] = np.column_stack([boxes[name] for name in columns.BOX])
        labels["velocity"] = np.column_stack([boxes[name] for name in columns.SPEED])  # null is NaN
        for field, name in counts.items():
            labels[field] = boxes[name].cast("int64").fill_null(0)
        return self.name, frames, labels

    def _points_folder(self, frames: Sequence[int]) -> Path:
        key = digest(stamp(self.point_files()), list(frames), vars(self.sensors))
        return self.cache / f"points-{key}"

    def _decode(self, frames: Sequence[int], folder: Path) -> None:
        index = self.index()["frames"]
        frame_at = {int(index["timestamp"][frame]): frame for frame in frames}
        calibrations = self._table("lidar_calibration", [columns.LASER, *columns.CALIBRATION])
        lidars = {
            row[columns.LASER]: Lidar.of(*(row[name] for name in columns.CALIBRATION))
            for row in calibrations.to_pylist()
        }
        pixel_poses = _InOrder(self._images("lidar_pose", [columns.PIXEL_POSES], frame_at))
        scans: dict[int, dict[int, list[Scan]]] = defaultdict(dict)
        wanted = set(self.sensors.lidars) & set(lidars)

        def save(time: int) -> None:
            by_laser = scans.pop(time)
            scan = Scan.join(
                [no_points(), *chain.from_iterable(by_laser[n] for n in sorted(by_laser))]
            )
            frame = frame_at[time]
            save_arrays(
                folder, **{f"{frame}-points": scan.points, f"{frame}-zones": scan.unlabelled}
            )

        for time, laser, images in self._images(
            "lidar", columns.IMAGES[: self.sensors.returns], frame_at
        ):
            with self._naming("lidar_pose"):  # only the top LiDAR has them
                poses = pixel_poses.take(time)[0] if laser == 1 else None
            with self._naming("lidar"):
                pose = index["pose"][frame_at[time]]
                scans[time][laser] = [lidars[laser].scan(image, poses, pose) for image in images]
            if set(scans[time]) == wanted:
                save(time)
        for time in list(scans):
            save(time)
        if missing := [f for f in frames if not (folder / f"{f}-points.npy").is_file()]:
            raise InputError(
                f"{self._path('lidar')} lacks {len(missing)} frames. Download it again."
            )

    def _images(
        self, component: str, names: Sequence[str], wanted: Container[int]
    ) -> Iterator[tuple[int, int, list[np.ndarray]]]:
        """The timestamp, laser and images of each wanted row, a few rows in memory at a time."""
        fields = [f"{name}.{part}" for name in names for part in ("values", "shape")]
        with self._naming(component):
            file = columns.import_pyarrow().parquet.ParquetFile(
                self._path(component), buffer_size=1 << 20, pre_buffer=False
            )
            for rows in file.iter_batches(5, columns=[columns.TIME, columns.LASER, *fields]):
                times, lasers = rows[columns.TIME].to_pylist(), rows[columns.LASER].to_pylist()
                for row, (time, laser) in enumerate(zip(times, lasers, strict=True)):
                    if time in wanted and laser in self.sensors.lidars:
                        yield time, laser, _images_in(rows, row, names)

    def _table(self, component: str, names: Sequence[str]) -> Any:
        with self._naming(component):
            file = columns.import_pyarrow().parquet.ParquetFile(self._path(component))
            return file.read(names).select(names)

    def _path(self, component: str) -> Path:
        return self.folder / component / f"{self.name}.parquet"

    def _naming(self, component: str) -> AbstractContextManager[None]:
        fault = f"{self._path(component)} is truncated or not Waymo's"
        return reported_as(fault, LookupError, OSError, ValueError, remedy="Download it again.")


class _InOrder:
    """Hands out rows by timestamp, reading only as far ahead as it must."""

    def __init__(self, rows: Iterator[tuple[int, int, list[np.ndarray]]]) -> None:
        self._rows = rows
        self._ahead: dict[int, list[np.ndarray]] = {}

    def take(self, time: int) -> list[np.ndarray]:
        while time not in self._ahead and (row := next(self._rows, None)):
            self._ahead[row[0]] = row[2]
        return self._ahead.pop(time)


def _images_in(rows: Any, row: int, names: Sequence[str]) -> list[np.ndarray]:
    parts = [(rows[f"{name}.values"][row], rows[f"{name}.shape"][row]) for name in names]
    return [flat.values.to_numpy().reshape(shape.as_py()) for flat, shape in parts if flat.is_valid]
