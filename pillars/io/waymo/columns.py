"""The names of the v2 Parquet columns, and the library that reads them."""

from typing import Any

from pillars.errors import require_extra

SEGMENT, TIME, LASER = "key.segment_context_name", "key.frame_timestamp_micros", "key.laser_name"
POSE = "[VehiclePoseComponent].world_from_vehicle.transform"
IMAGES = tuple(f"[LiDARComponent].range_image_return{number}" for number in (1, 2))
PIXEL_POSES = "[LiDARPoseComponent].range_image_return1"
CALIBRATION = tuple(
    f"[LiDARCalibrationComponent].{name}"
    for name in (
        "extrinsic.transform",
        "beam_inclination.values",
        "beam_inclination.min",
        "beam_inclination.max",
    )
)
BOX = tuple(
    f"[LiDARBoxComponent].box.{name}"
    for name in ("center.x", "center.y", "center.z", "size.x", "size.y", "size.z", "heading")
)
SPEED = tuple(f"[LiDARBoxComponent].speed.{axis}" for axis in "xyz")
TYPE, POINTS, DIFFICULTY = (
    f"[LiDARBoxComponent].{name}"
    for name in ("type", "num_lidar_points_in_box", "difficulty_level.detection")
)


def import_pyarrow() -> Any:
    require_extra("waymo", "Waymo's Parquet format", "pyarrow")
    import pyarrow.parquet

    return pyarrow
