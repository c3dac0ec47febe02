"""`Objects` files of labels or detections, and the leaderboard's archive."""

import io
import tarfile
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np

from pillars.errors import InputError
from pillars.io.files import atomic_file
from pillars.io.waymo import messages
from pillars.io.waymo.wire import ROW, parse_objects
from pillars.structures import Rows

CLASSES = ("Vehicle", "Pedestrian", "Sign", "Cyclist")  # Waymo numbers them from 1

FrameKey = tuple[str, int]
"""A segment's context name, and a timestamp in microseconds."""

_DETECTION_3D, _LIDAR_ALL, _LIDAR_TOP = 2, 1, 2
_FRAMES_PER_SHARD = 1000  # keeps a shard far below the 2 GB that a message can hold


@dataclass(frozen=True, eq=False)
class WaymoBoxes(Rows):
    """A frame's labels or detections, in the vehicle's frame."""

    boxes: np.ndarray  # (M, 7)
    types: np.ndarray  # (M,) 1 + index into CLASSES
    scores: np.ndarray  # (M,) float32
    unlabelled: np.ndarray  # (M,) whether a detection overlaps a no-label zone
    points: np.ndarray  # (M,) LiDAR points in a label
    difficulty: np.ndarray  # (M,) a label's marked level, or 0

    @classmethod
    def of(cls, boxes: Any = (), types: Any = (), **columns: Any) -> Self:
        """Columns that are left out are zero."""
        boxes = np.reshape(boxes, (-1, 7))
        rest = {
            name: np.full(len(boxes), columns.get(name, 0), ROW[name])
            for name in ("scores", "unlabelled", "points", "difficulty")
        }
        return cls(boxes, np.array(types, ROW["types"]), **rest)


def read_objects(path: Path) -> dict[FrameKey, WaymoBoxes]:
    """The objects of each frame that has any."""
    if not path.is_file():
        raise InputError(f"{path} is not a file.")
    data = np.memmap(path, mode="r") if path.stat().st_size else np.zeros(0, np.uint8)
    try:
        rows, runs = parse_objects(np.asarray(data))
        keys = [(bytes(data[start:stop]).decode(), time) for _, start, stop, time in runs.tolist()]
    except (IndexError, ValueError):
        raise InputError(f"{path} is truncated, or not a Waymo Objects file.") from None
    if not (np.isfinite(rows["boxes"]).all() and np.isfinite(rows["scores"]).all()):
        raise InputError(f"{path} has a box or a score that is not finite.")
    everything = WaymoBoxes(**{name: rows[name] for name in ROW.names or ()})
    parts: dict[FrameKey, list[WaymoBoxes]] = {}
    for key, (start, stop) in zip(keys, pairwise([*runs[:, 0], len(rows)]), strict=True):
        parts.setdefault(key, []).append(everything.take(slice(start, stop)))
    return {key: WaymoBoxes.join(p) if len(p) > 1 else p[0] for key, p in parts.items()}


def write_objects(path: Path, frames: Mapping[FrameKey, WaymoBoxes]) -> None:
    with atomic_file(path) as file:
        # Messages laid end to end read as one, with their repeated fields joined.
        file.writelines(_encode(key, boxes) for key, boxes in frames.items())


def write_submission(
    path: Path,
    frames: Mapping[FrameKey, WaymoBoxes],
    details: Mapping[str, Any],
    past_frames: int,
    top_lidar_only: bool,
) -> None:
    """A .tar.gz of `Submission` shards. `details` holds the message's fields about the entry."""
    header = messages.Submission(
        task=_DETECTION_3D,
        sensor_type=_LIDAR_TOP if top_lidar_only else _LIDAR_ALL,
        number_past_frames_exclude_current=past_frames,
        number_future_frames_exclude_current=0,
        **details,
    )
    keys = list(frames)
    with atomic_file(path) as file, tarfile.open(fileobj=file, mode="w:gz", compresslevel=1) as tar:
        for number, start in enumerate(range(0, len(keys), _FRAMES_PER_SHARD)):
            shard = keys[start : start + _FRAMES_PER_SHARD]
            header.inference_results = b"".join(_encode(key, frames[key]) for key in shard)
            payload = header.SerializeToString()
            member = tarfile.TarInfo(f"submission/part{number}")
            member.size = len(payload)
            tar.addfile(member, io.BytesIO(payload))


def _encode(key: FrameKey, found: WaymoBoxes) -> bytes:
    message = messages.Objects()
    columns = (column.tolist() for column in vars(found).values())
    for box, kind, score, unlabelled, points, difficulty in zip(*columns, strict=True):
        label = {"box": dict(zip(messages.BOX_FIELDS, box, strict=True)), "type": kind}
        if points:
            label |= {"num_lidar_points_in_box": points, "detection_difficulty_level": difficulty}
        message.objects.add(
            object=label,
            score=score,
            overlap_with_nlz=unlabelled,
            context_name=key[0],
            frame_timestamp_micros=key[1],
        )
    return message.SerializeToString()
