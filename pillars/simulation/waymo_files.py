"""Simulated Waymo drives as v1 TFRecords or v2 Parquet."""

import zlib
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from pillars.geometry import footprint_corners
from pillars.io.waymo import columns, messages
from pillars.io.waymo.records import write_record
from pillars.simulation.plan import Plan
from pillars.simulation.waymo import LIDARS, WaymoFrame, simulate_segment

_FOLDERS = {"train": "training", "val": "validation", "test": "testing"}
# Pillars does not read these, but the official reader insists on them.
_UNUSED_BOX_COLUMNS = {
    "[LiDARBoxComponent].num_top_lidar_points_in_box": 0,
    "[LiDARBoxComponent].difficulty_level.tracking": np.int8(0),
    **{f"[LiDARBoxComponent].acceleration.{axis}": 0.0 for axis in "xyz"},
}


def write_waymo(root: Path, plan: Plan, version: int) -> None:
    write = _write_records if version == 1 else _write_parquet
    for split, number, random in plan.each_scene():
        (folder := root / _FOLDERS[split]).mkdir(exist_ok=True)
        name = f"{random.integers(10**18, 2**63)}_{20 * number}_000_{20 * number + 20}_000"
        write(folder, name, simulate_segment(plan, random), labelled=split != "test")


def _write_records(folder: Path, name: str, frames: Iterable[WaymoFrame], labelled: bool) -> None:
    calibrations = [
        {
            "name": number,
            "extrinsic": {"transform": lidar.vehicle_from_sensor.ravel()},
            "beam_inclinations": lidar.beams,
            "beam_inclination_min": lidar.limits[0],
            "beam_inclination_max": lidar.limits[1],
        }
        for number, lidar in LIDARS.items()
    ]
    with (folder / f"segment-{name}_with_camera_labels.tfrecord").open("wb") as file:
        for frame in frames:
            x, y = footprint_corners(frame.zone[None])[0].T
            message = messages.Frame(
                context={"name": name, "laser_calibrations": calibrations},
                timestamp_micros=frame.timestamp,
                pose={"transform": frame.pose.ravel()},
                lasers=[
                    {"name": number, "ri_return1": _echo(first), "ri_return2": _echo(second)}
                    for number, (first, second) in frame.images.items()
                ],
                laser_labels=_labels(frame) if labelled else [],
                no_label_zones=[{"x": x, "y": y}],
            )
            poses = frame.pixel_poses
            message.lasers[0].ri_return1.range_image_pose_compressed = _matrix(
                poses.tobytes(), poses.shape
            )
            write_record(file, message.SerializeToString())


def _echo(image: np.ndarray) -> dict[str, bytes]:
    height, width, _ = image.shape
    return {
        "range_image_compressed": _matrix(image.tobytes(), image.shape),
        # There are no cameras, but the official parser needs the matrix. A zero is one byte.
        "camera_projection_compressed": _matrix(bytes(height * width * 6), (height, width, 6)),
    }


def _matrix(data: bytes, shape: tuple[int, ...]) -> bytes:
    return zlib.compress(messages.Matrix(data=data, shape={"dims": shape}).SerializeToString(), 1)


def _label_rows(frame: WaymoFrame) -> Iterable[tuple[Any, ...]]:
    labels = frame.labels
    arrays = (labels.boxes, frame.velocity, labels.types, labels.points, labels.difficulty)
    return zip(*(array.tolist() for array in arrays), strict=True)


def _labels(frame: WaymoFrame) -> list[dict[str, Any]]:
    return [
        {
            "box": dict(zip(messages.BOX_FIELDS, box, strict=True)),
            "metadata": {"speed_x": velocity[0], "speed_y": velocity[1]},
            "type": kind,
            "id": f"{frame.timestamp}-{number}",
            "num_lidar_points_in_box": points,
            "detection_difficulty_level": difficulty,
        }
        for number, (box, velocity, kind, points, difficulty) in enumerate(_label_rows(frame))
    ]


def _write_parquet(folder: Path, name: str, frames: Iterable[WaymoFrame], labelled: bool) -> None:
    pyarrow = columns.import_pyarrow()
    rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for number, lidar in LIDARS.items():
        values = (lidar.vehicle_from_sensor.ravel(), lidar.beams or None, *lidar.limits)
        rows["lidar_calibration"].append(
            {columns.LASER: np.int8(number), **dict(zip(columns.CALIBRATION, values, strict=True))}
        )
    for frame in frames:
        time = {columns.TIME: frame.timestamp}
        rows["vehicle_pose"].append({**time, columns.POSE: frame.pose.ravel()})
        rows["lidar_pose"].append(
            {**time, columns.LASER: np.int8(1), **_flat(columns.PIXEL_POSES, frame.pixel_poses)}
        )
        for number, (first, second) in frame.images.items():
            images = _flat(columns.IMAGES[0], first) | _flat(columns.IMAGES[1], second)
            rows["lidar"].append({**time, columns.LASER: np.int8(number), **images})
        for number, (box, velocity, kind, points, level) in enumerate(
            _label_rows(frame) if labelled else []
        ):
            rows["lidar_box"].append(
                {
                    **time,
                    "key.laser_object_id": f"{frame.timestamp}-{number}",
                    **dict(
                        zip((*columns.BOX, *columns.SPEED), (*box, *velocity, 0.0), strict=True)
                    ),
                    columns.TYPE: np.int8(kind),
                    columns.POINTS: points,
                    **_UNUSED_BOX_COLUMNS,
                    columns.DIFFICULTY: np.int8(level) if level else None,
                }
            )
    for component, table in rows.items():
        (folder / component).mkdir(exist_ok=True)
        content = pyarrow.Table.from_pylist([{columns.SEGMENT: name, **row} for row in table])
        pyarrow.parquet.write_table(content, folder / component / f"{name}.parquet")


def _flat(name: str, image: np.ndarray) -> dict[str, np.ndarray]:
    return {f"{name}.values": image.ravel(), f"{name}.shape": np.array(image.shape, np.int32)}
