"""A sensor's poses as text: KITTI's rows of 12 numbers, or TUM's of 8."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pillars.errors import InputError
from pillars.geometry.paths import TimedPoses
from pillars.geometry.poses import is_rigid, make_poses
from pillars.io.files import read_text

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_NANOSECONDS = 1e17  # a larger time is in those, as ROS's tools write it


@dataclass(frozen=True, eq=False)
class PoseFile:
    poses: np.ndarray  # (N, 4, 4) world_from_sensor
    timed: TimedPoses | None = None  # the same, if the file has times


def read_poses(path: Path) -> PoseFile:
    lines, rows = _read_rows(path)
    if rows.shape[1] == 8:
        times, quaternions = rows[:, 0], rows[:, [7, 4, 5, 6]]
        faults = np.abs(np.linalg.norm(quaternions, axis=1) - 1) > 0.01
        _require_none(path, lines[faults], "the last four numbers are no unit quaternion")
        _require_none(path, lines[1:][np.diff(times) < 0], "time runs backwards")
        times = times / 1e9 if times[0] > _NANOSECONDS else times
        timed = TimedPoses(times, quaternions, rows[:, 1:4])
        poses = PoseFile(make_poses(quaternions, rows[:, 1:4]), timed)
    else:
        poses = PoseFile(np.tile(np.eye(4), (len(rows), 1, 1)))
        poses.poses[:, : rows.shape[1] // 4] = rows.reshape(len(rows), -1, 4)
        faults = ~np.array([is_rigid(pose) for pose in poses.poses])
        _require_none(path, lines[faults], "that is no rotation with a translation, row by row")
    _refuse_a_cameras(path, poses.poses)
    return poses


def pose_row(pose: np.ndarray) -> str:
    return " ".join(f"{value:.9f}" for value in pose[:3].ravel()) + "\n"


def _read_rows(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """-> the (N,) line numbers and their (N, 8, 12 or 16) values. A header is passed over."""
    if not path.is_file():
        raise InputError(f"poses={path} is not a file.")
    rows: dict[int, list[str]] = {}
    for line, text in enumerate(read_text(path).splitlines(), 1):
        text = text.partition("#")[0].replace('"', "")
        words = text.replace(";", " ").split()
        has_decimal_commas = len(words) >= 8 and not words[0].endswith(",")
        words = text.replace(",", "." if has_decimal_commas else " ").replace(";", " ").split()
        if not words or not (rows or any(map(_NUMBER.fullmatch, words))):
            continue
        if odd := [word for word in words if not _NUMBER.fullmatch(word)]:
            raise InputError(f"{path}, line {line}: {odd[0][:40]} is not a number.")
        if len(words) not in (8, 12, 16) or len(words) != len(next(iter(rows.values()), words)):
            raise InputError(
                f"{path}, line {line} has {len(words)} numbers. Every pose needs 12, a 3x4 matrix"
                " row by row, or else TUM's 8: time, x, y, z, qx, qy, qz, qw."
            )
        rows[line] = words
    if not rows:
        raise InputError(f"{path} holds no poses.")
    lines, values = np.array(list(rows)), np.array(list(rows.values()), float)
    _require_none(path, lines[~np.isfinite(values).all(1)], "a number is too large")
    return lines, values


def _require_none(path: Path, lines: np.ndarray, fault: str) -> None:
    if len(lines):
        raise InputError(f"{path}, line {lines[0]}: {fault}.")


def _refuse_a_cameras(path: Path, poses: np.ndarray) -> None:
    steps = np.abs(np.einsum("nij,ni->nj", poses[:-1, :3, :3], np.diff(poses[:, :3, 3], axis=0)))
    x, y, z = steps.sum(0)
    if z > max(3, 3 * x, 3 * y):
        raise InputError(
            f"The poses in {path} move along their own z axis, as a camera's do. Give the LiDAR's:"
            " each of these times the calibration's camera_from_lidar, which KITTI calls Tr."
        )
