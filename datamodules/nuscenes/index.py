"""nuScenes' JSON tables, boiled down to arrays that open at once.

scenes       names
samples      token, scene, sweep (its keyframe), first and stop (its annotations)
sweeps       file, timestamp, previous (or -1), pose (world_from_sensor), ego (x, y)
annotations  translation, size, rotation, velocity, category, attribute, lidar and radar points
categories   names
"""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from pillars.console import say
from pillars.errors import InputError
from pillars.geometry.poses import make_poses
from pillars.io.files import read_json
from pillars.io.nuscenes import ATTRIBUTES, column

from ..cache import Arrays, cached, save_arrays, stamp

_Xyz, _Quaternion = tuple[float, float, float], tuple[float, float, float, float]
_POSE = {"translation": _Xyz, "rotation": _Quaternion}
# The fields that are used, beside `token`. Decoding skips the rest.
_TABLES: dict[str, dict[str, Any]] = {
    "attribute": {"name": str},
    "calibrated_sensor": {"sensor_token": str, **_POSE},
    "category": {"name": str},
    "ego_pose": _POSE,
    "instance": {"category_token": str},
    "sample": {"timestamp": int | float, "scene_token": str},
    "sample_annotation": {
        **dict.fromkeys(["sample_token", "instance_token", "prev", "next"], str),
        **{"attribute_tokens": tuple[str, ...], "size": _Xyz, **_POSE},
        **dict.fromkeys(["num_lidar_pts", "num_radar_pts"], int),
    },
    "sample_data": {
        **dict.fromkeys(["sample_token", "ego_pose_token", "calibrated_sensor_token"], str),
        **{"timestamp": int | float, "is_key_frame": bool, "filename": str, "prev": str},
    },
    "scene": {"name": str},
    "sensor": {"channel": str},
}
_MAX_VELOCITY_GAP = 1.5  # seconds between neighbouring annotations


def table_files(tables: Path) -> list[Path]:
    return [tables / f"{name}.json" for name in _TABLES]


def open_index(tables: Path, cache: Path) -> Arrays:
    if missing := [path.name for path in table_files(tables) if not path.is_file()]:
        raise InputError(f"{tables} lacks the tables {', '.join(missing)}.")
    return cached(cache / "nuscenes" / stamp(table_files(tables)), lambda f: _build(tables, f))


def _build(tables: Path, folder: Path) -> None:
    say(f"Indexing {tables}")
    try:
        scenes, categories = read_table(tables, "scene"), read_table(tables, "category")
        scene_of = _positions(scenes)
        samples = sorted(
            read_table(tables, "sample"), key=lambda s: (scene_of[s.scene_token], s.timestamp)
        )
        sweeps, keyframe_of = _sweeps(tables)
        annotations, starts = _annotations(tables, samples, _positions(categories))
        sample_rows = records_of(
            token=np.array([s.token for s in samples], "S"),
            scene=np.array([scene_of[s.scene_token] for s in samples], np.int64),
            sweep=np.array([keyframe_of[s.token] for s in samples], np.int64),
            first=starts[:-1],
            stop=starts[1:],
        )
    except KeyError as error:
        raise InputError(
            f"The tables in {tables} refer to {error}, which they do not hold."
        ) from None
    save_arrays(
        folder,
        scenes=np.array([scene.name for scene in scenes], str),
        categories=np.array([category.name for category in categories], str),
        samples=sample_rows,
        sweeps=sweeps,
        annotations=annotations,
    )


def _sweeps(tables: Path) -> tuple[np.ndarray, dict[str, int]]:
    """The top LiDAR's sweeps, and each sample's keyframe among them."""
    lidars = {
        sensor.token for sensor in read_table(tables, "sensor") if sensor.channel == "LIDAR_TOP"
    }
    if not lidars:
        raise InputError(f"{tables / 'sensor.json'} has no sensor with the channel LIDAR_TOP.")
    mounts = {
        c.token: c for c in read_table(tables, "calibrated_sensor") if c.sensor_token in lidars
    }
    sweeps = [
        row for row in read_table(tables, "sample_data") if row.calibrated_sensor_token in mounts
    ]
    wanted = {sweep.ego_pose_token for sweep in sweeps}
    egos = {ego.token: ego for ego in read_table(tables, "ego_pose") if ego.token in wanted}
    world_from_ego = poses_of([egos[sweep.ego_pose_token] for sweep in sweeps])
    position = _positions(sweeps)
    rows = records_of(
        file=np.array([sweep.filename.encode() for sweep in sweeps], "S"),
        timestamp=np.array([sweep.timestamp for sweep in sweeps], np.int64),
        previous=np.array([position.get(sweep.prev, -1) for sweep in sweeps], np.int64),
        pose=world_from_ego @ poses_of([mounts[sweep.calibrated_sensor_token] for sweep in sweeps]),
        ego=world_from_ego[:, :2, 3],
    )
    return rows, {sweep.sample_token: n for n, sweep in enumerate(sweeps) if sweep.is_key_frame}


def _annotations(
    tables: Path, samples: list[Any], categories: dict[str, int]
) -> tuple[np.ndarray, np.ndarray]:
    """The annotations by sample, and where each sample's start."""
    sample_of = _positions(samples)
    rows = sorted(
        read_table(tables, "sample_annotation"), key=lambda row: sample_of[row.sample_token]
    )
    owners = np.array([sample_of[row.sample_token] for row in rows], np.int64)
    category_of = {i.token: categories[i.category_token] for i in read_table(tables, "instance")}
    attribute_of = {
        a.token: ATTRIBUTES.index(a.name) if a.name in ATTRIBUTES else 0
        for a in read_table(tables, "attribute")
    }
    translation = column((row.translation for row in rows), 3)
    timestamps = np.array([sample.timestamp for sample in samples], np.int64)[owners]
    records = records_of(
        translation=translation,
        size=column((row.size for row in rows), 3),
        rotation=column((row.rotation for row in rows), 4),
        velocity=_velocities(rows, translation, timestamps),
        category=np.array([category_of[row.instance_token] for row in rows], np.int16),
        attribute=np.array(
            [attribute_of[r.attribute_tokens[0]] if r.attribute_tokens else 0 for r in rows],
            np.int8,
        ),
        lidar_points=np.array([row.num_lidar_pts for row in rows], np.int32),
        radar_points=np.array([row.num_radar_pts for row in rows], np.int32),
    )
    return records, np.searchsorted(owners, np.arange(len(samples) + 1))


def _velocities(rows: list[Any], translation: np.ndarray, timestamps: np.ndarray) -> np.ndarray:
    """(A, 3) central differences; one-sided at a track's ends, NaN if alone or across a gap."""
    position, own = _positions(rows), np.arange(len(rows))
    before = np.array([position.get(row.prev, n) for n, row in enumerate(rows)], np.int64)
    after = np.array([position.get(row.next, n) for n, row in enumerate(rows)], np.int64)
    seconds = (timestamps[after] - timestamps[before]) / 1e6
    neighbours = (before != own).astype(int) + (after != own)
    seconds[(seconds <= 0) | (seconds > _MAX_VELOCITY_GAP * neighbours)] = np.nan
    return (translation[after] - translation[before]) / seconds[:, None]


def read_table(tables: Path, name: str, **more_fields: Any) -> list[Any]:
    path = tables / f"{name}.json"
    fields = {"token": str, **_TABLES[name], **more_fields}
    row: Any = msgspec.defstruct(name, list(fields.items()), gc=False)
    return read_json(path, list[row], "a whole table in nuScenes' format")


def _positions(rows: list[Any]) -> dict[str, int]:
    return {row.token: number for number, row in enumerate(rows)}


def poses_of(rows: list[Any]) -> np.ndarray:
    return make_poses(
        column((r.rotation for r in rows), 4), column((r.translation for r in rows), 3)
    )


def records_of(**columns: np.ndarray) -> np.ndarray:
    layout = [(name, values.dtype, values.shape[1:]) for name, values in columns.items()]
    records = np.empty(len(next(iter(columns.values()))), layout)
    for name, values in columns.items():
        records[name] = values
    return records
