"""v1: a TFRecord file per segment. Points are decoded in place, so they cost no disk."""

import zlib
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from pillars.errors import InputError, reported_as
from pillars.geometry import points_in_boxes
from pillars.io.waymo import messages
from pillars.io.waymo.range_images import LIDARS, Scan, scan_of_frame
from pillars.io.waymo.records import read_records

from .segment import FRAME, LABEL, Segment, Sensors

_ALL_LIDARS = range(1, len(LIDARS) + 1)


class RecordSegment(Segment):
    def __init__(self, path: Path, cache: Path, sensors: Sensors) -> None:
        name = path.stem.removeprefix("segment-").removesuffix("_with_camera_labels")
        super().__init__(name, cache, sensors)
        self.path = path

    def label_files(self) -> list[Path]:
        return [self.path]

    def point_files(self) -> list[Path]:
        return [self.path]

    def scan(self, frame: int) -> Scan:
        _, payload = next(read_records(self.path, int(self.index()["frames"]["offset"][frame])))
        with self._naming_the_file():
            message = messages.Frame.FromString(payload)
            return scan_of_frame(message, self.sensors.lidars, self.sensors.returns)

    def _read_index(self) -> tuple[str, np.ndarray, np.ndarray]:
        context, frames, labels = "", [], []
        for number, (offset, payload) in enumerate(read_records(self.path)):
            with self._naming_the_file():
                frame = messages.Frame.FromString(payload)
                pose = np.reshape(frame.pose.transform, (4, 4))
            context = frame.context.name
            frames.append((frame.timestamp_micros, pose, offset, len(frame.no_label_zones) > 0))
            labels += [_label(number, label) for label in frame.laser_labels]
        if not frames:
            raise InputError(f"{self.path} is empty. Download it again.")
        index, rows = np.array(frames, FRAME), np.array(labels, LABEL)
        if len(rows) and not rows["points"].any():  # v1.0 has no num_lidar_points_in_box
            self._count_points(rows)
        return context, index, rows

    def _count_points(self, labels: np.ndarray) -> None:
        """Over all the LiDARs and both returns, as later versions count."""
        for number, (_, payload) in enumerate(read_records(self.path)):
            if len(own := np.flatnonzero(labels["frame"] == number)):
                with self._naming_the_file():
                    scan = scan_of_frame(messages.Frame.FromString(payload), _ALL_LIDARS, 2)
                labels["points"][own] = points_in_boxes(scan.points, labels["box"][own]).sum(1)

    def _naming_the_file(self) -> AbstractContextManager[None]:
        fault = f"{self.path} does not hold Waymo perception frames"
        return reported_as(fault, DecodeError, KeyError, ValueError, zlib.error)


def _label(frame: int, label: Any) -> tuple[Any, ...]:
    motion = label.metadata
    velocity = [motion.speed_x, motion.speed_y, motion.speed_z]
    return (
        frame,
        [getattr(label.box, name) for name in messages.BOX_FIELDS],
        velocity if motion.HasField("speed_x") else [np.nan] * 3,
        label.type,
        label.num_lidar_points_in_box,
        label.detection_difficulty_level,
    )
