"""The cameras of each keyframe. Few runs need them, so they have an index of their own."""

from pathlib import Path

import numpy as np

from pillars.errors import InputError
from pillars.geometry.camera import Camera

from ..cache import cached, save_arrays, stamp
from .index import poses_of, read_table, records_of, table_files


class CameraIndex:
    def __init__(self, tables: Path, cache: Path) -> None:
        folder = cache / "nuscenes-cameras" / stamp(table_files(tables))
        self._arrays = cached(folder, lambda partial: _build(tables, partial))

    def __getitem__(self, cloud: str) -> list[Camera]:
        """By the name of the keyframe's point file; none for any other file."""
        clouds, name = self._arrays["clouds"], cloud.encode()
        rows = self._arrays["cameras"][
            clouds.searchsorted(name) : clouds.searchsorted(name, "right")
        ]
        return [
            Camera(row["projection"], tuple(row["size"].tolist()), row["image"].decode())
            for row in rows
        ]


def _build(tables: Path, folder: Path) -> None:
    channels = {sensor.token: sensor.channel for sensor in read_table(tables, "sensor")}
    mounts = {
        mount.token: mount
        for mount in read_table(tables, "calibrated_sensor", camera_intrinsic=list[list[float]])
        if mount.camera_intrinsic or channels.get(mount.sensor_token) == "LIDAR_TOP"
    }
    rows = read_table(tables, "sample_data", width=int, height=int)
    rows = [row for row in rows if row.is_key_frame and row.calibrated_sensor_token in mounts]
    wanted = {row.ego_pose_token for row in rows}
    egos = {ego.token: ego for ego in read_table(tables, "ego_pose") if ego.token in wanted}
    if missing := wanted - egos.keys():
        raise InputError(f"{tables} lacks the ego pose {min(missing)}. Unpack the metadata again.")
    sensors = [mounts[row.calibrated_sensor_token] for row in rows]
    # Each sensor has the vehicle's pose of its own moment: they fire up to 50 ms apart.
    world_from_sensor = poses_of([egos[row.ego_pose_token] for row in rows]) @ poses_of(sensors)

    lidar_of = {r.sample_token: n for n, r in enumerate(rows) if not sensors[n].camera_intrinsic}
    cameras = [
        n for n, r in enumerate(rows) if sensors[n].camera_intrinsic and r.sample_token in lidar_of
    ]
    lidars = [lidar_of[rows[n].sample_token] for n in cameras]
    intrinsics = np.reshape([sensors[n].camera_intrinsic for n in cameras], (-1, 3, 3))
    camera_from_lidar = np.linalg.inv(world_from_sensor[cameras]) @ world_from_sensor[lidars]
    records = records_of(
        projection=intrinsics @ camera_from_lidar[:, :3],
        size=np.reshape([(rows[n].width, rows[n].height) for n in cameras], (-1, 2)),
        image=np.array([rows[n].filename.encode() for n in cameras], "S"),
    )
    clouds = np.array([rows[n].filename.rpartition("/")[2].encode() for n in lidars], "S")
    order = clouds.argsort(kind="stable")
    save_arrays(folder, clouds=clouds[order], cameras=records[order])
