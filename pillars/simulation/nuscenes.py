"""Simulated drives in nuScenes' layout: the tables, keyframes at 2 Hz and sweeps at 20 Hz."""

import json
import math
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.image import imsave

from pillars.errors import InputError
from pillars.geometry import points_in_boxes
from pillars.geometry.camera import Camera
from pillars.geometry.poses import make_poses, transform
from pillars.io import nuscenes
from pillars.io.files import official_split
from pillars.simulation.camera import class_map, write_view
from pillars.simulation.nuscenes_tables import (
    CAMERAS,
    CATEGORIES,
    IMAGE_SIZE,
    MOUNT,
    Tables,
    fixed_tables,
    linked,
    placement,
    span,
    token,
)
from pillars.simulation.plan import Plan
from pillars.simulation.scene import Drive, Scene
from pillars.simulation.sensor import Sensor, Sweep
from pillars.simulation.shapes import KINDS

_COUNTS = {
    "bicycle_rack": 1,
    "trailer": 1,
    "bus": 1,
    "truck": 1,
    "construction_vehicle": 1,
    "car": 6,
}
_COUNTS |= {"barrier": 3, "motorcycle": 2, "bicycle": 2, "pedestrian": 5, "traffic_cone": 3}
_SWEEPS_PER_KEYFRAME, _SWEEP_MICROSECONDS, _EPOCH = 10, 50_000, 1_533_000_000_000_000
_PAINTS = {name: number for number, name in enumerate(nuscenes.CLASSES, 1)}


def write_nuscenes(root: Path, plan: Plan) -> None:
    """The scenes take official names: mini's if they fit, or else trainval's."""
    mini = all(
        plan.scenes[s] <= len(official_split(f"nuscenes_mini_{s}")) for s in ("train", "val")
    )
    names = {
        s: official_split(f"nuscenes_{'mini_' * (mini and s != 'test')}{s}") for s in plan.scenes
    }
    for split, count in plan.scenes.items():
        if count > len(names[split]):
            raise InputError(f"{split}={count}: nuScenes has only {len(names[split])} such scenes.")
    for folder in ("samples/LIDAR_TOP", "sweeps/LIDAR_TOP", "maps"):
        (root / folder).mkdir(parents=True)
    imsave(root / "maps/blank.png", np.zeros((8, 8)))
    versions: dict[str, Tables] = defaultdict(fixed_tables)
    for split, number, random in plan.each_scene():
        version = "v1.0-test" if split == "test" else "v1.0-mini" if mini else "v1.0-trainval"
        _SceneWriter(root, versions[version], names[split][number], plan, random).write(
            split != "test"
        )
    for version, tables in versions.items():
        (root / version).mkdir()
        for name, rows in tables.items():
            (root / version / f"{name}.json").write_text(json.dumps(rows))


class _SceneWriter:
    def __init__(
        self, root: Path, tables: Tables, name: str, plan: Plan, random: np.random.Generator
    ) -> None:
        self.root, self.tables, self.name, self.random = root, tables, name, random
        self.sweeps = (plan.frames - 1) * _SWEEPS_PER_KEYFRAME + 1
        self.start = _EPOCH + int(name.removeprefix("scene-")) * 10**9
        self.drive = Drive.random(random)
        duration = (self.sweeps - 1) * _SWEEP_MICROSECONDS / 1e6
        self.scene = _with_parked_bicycle(
            Scene.random(random, _COUNTS, plan.surroundings, self.drive, duration)
        )
        azimuths = np.linspace(-math.pi, math.pi, plan.columns(1084), endpoint=False)
        self.sensor = Sensor(np.radians(np.linspace(-30.67, 10.67, 32)), azimuths, 70.0)

    def write(self, labelled: bool) -> None:
        samples, sweeps = [], []
        tracks: dict[int, list[dict[str, Any]]] = defaultdict(list)
        images: dict[str, list[dict[str, Any]]] = defaultdict(list)
        for step in range(self.sweeps):
            sample = token(self.name, "sample", math.ceil(step / _SWEEPS_PER_KEYFRAME))
            row, world_points = self._write_sweep(step, sample)
            sweeps.append(row)
            if row["is_key_frame"]:
                samples.append(
                    {
                        "token": sample,
                        "timestamp": row["timestamp"],
                        "scene_token": token(self.name),
                    }
                )
                for channel in CAMERAS:
                    images[channel].append(self._write_image(channel, row))
                if labelled:
                    self._annotate(step, sample, world_points, tracks)
        self.tables["sample"] += linked(samples)
        for rows in (sweeps, *images.values()):
            self.tables["sample_data"] += linked(rows)
        for thing, track in tracks.items():
            self.tables["sample_annotation"] += linked(track)
            category = token(CATEGORIES[self.scene.kinds[thing]])
            row = {"token": track[0]["instance_token"], "category_token": category}
            self.tables["instance"].append(row | span("annotation", track))
        row = {"token": token(self.name), "name": self.name, "description": "Simulated"}
        self.tables["scene"].append(row | {"log_token": token("log")} | span("sample", samples))

    def _write_sweep(self, step: int, sample: str) -> tuple[dict[str, Any], np.ndarray]:
        """-> its row of sample_data, and its (N, 3) points in the world."""
        time, timestamp = step * _SWEEP_MICROSECONDS / 1e6, self.start + step * _SWEEP_MICROSECONDS
        pose = self.drive.pose(time) @ make_poses(np.array(MOUNT["rotation"]), MOUNT["translation"])
        points = _file_points(self.sensor.sweep(self.scene, time, pose, self.random))
        is_key = step % _SWEEPS_PER_KEYFRAME == 0
        folder = "samples" if is_key else "sweeps"
        file = f"{folder}/LIDAR_TOP/simulated__LIDAR_TOP__{timestamp}.pcd.bin"
        points.tofile(self.root / file)
        stamp = self._stamp(token(self.name, "sweep", step), timestamp)
        row = stamp | {
            "sample_token": sample,
            "calibrated_sensor_token": token("mount"),
            "fileformat": "pcd",
            "is_key_frame": is_key,
            "height": 0,
            "width": 0,
            "filename": file,
        }
        return row, transform(points[:, :3], pose)

    def _write_image(self, channel: str, keyframe: dict[str, Any]) -> dict[str, Any]:
        """-> its row of sample_data. A camera fires as the LiDAR's beam passes it."""
        mount, turn = CAMERAS[channel], list(CAMERAS).index(channel) + 1
        timestamp = keyframe["timestamp"] - _SWEEP_MICROSECONDS * (6 - turn) // 6
        time = (timestamp - self.start) / 1e6
        file = f"samples/{channel}/simulated__{channel}__{timestamp}.jpg"
        camera = Camera(mount["camera_intrinsic"] @ np.eye(3, 4), IMAGE_SIZE, file)
        pose = self.drive.pose(time) @ make_poses(np.array(mount["rotation"]), mount["translation"])
        write_view(self.root, camera, class_map(camera, pose, self.scene, time, _PAINTS))
        stamp = self._stamp(token(file), timestamp)
        return keyframe | {
            **stamp,
            "calibrated_sensor_token": token("mount", channel),
            "fileformat": "jpg",
            "width": IMAGE_SIZE[0],
            "height": IMAGE_SIZE[1],
            "filename": file,
        }

    def _stamp(self, name: str, timestamp: int) -> dict[str, Any]:
        """Notes the vehicle's pose at that moment -> the keys of sample_data that refer to it."""
        time, stamp = (timestamp - self.start) / 1e6, {"token": name, "timestamp": timestamp}
        self.tables["ego_pose"].append(
            stamp | placement(self.drive.position(time), self.drive.yaw(time))
        )
        return stamp | {"ego_pose_token": name}

    def _annotate(
        self, step: int, sample: str, points: np.ndarray, tracks: dict[int, list[Any]]
    ) -> None:
        boxes = self.scene.boxes_at(step * _SWEEP_MICROSECONDS / 1e6)
        counts = points_in_boxes(points, boxes).sum(1)
        for thing in np.flatnonzero(np.isin(self.scene.kinds, list(CATEGORIES))).tolist():
            kind, attribute = self.scene.kinds[thing], ""
            if kind in nuscenes.CLASSES:
                label = np.array([nuscenes.CLASSES.index(kind)])
                attribute = nuscenes.ATTRIBUTES[
                    nuscenes.likely_attributes(label, self.scene.velocity[[thing]])[0]
                ]
            tracks[thing].append(
                {
                    "token": token(sample, thing),
                    "sample_token": sample,
                    "instance_token": token(self.name, "instance", thing),
                    "visibility_token": "4",
                    "attribute_tokens": [token(attribute)] if attribute else [],
                    "size": boxes[thing, [4, 3, 5]].tolist(),
                    "num_lidar_pts": int(counts[thing]),
                    "num_radar_pts": 0,
                    **placement(boxes[thing, :3], boxes[thing, 6]),
                }
            )


def _file_points(sweep: Sweep) -> np.ndarray:
    """(N, 5) x, y, z, intensity from 0 to 255, and ring. The lowest beam hits the car's roof."""
    sweep.distance[0] = 0.7
    points = sweep.points()
    points[:, 3] = (255 * points[:, 3]).round()
    return np.column_stack([points, sweep.distance.nonzero()[0]]).astype(np.float32)


def _with_parked_bicycle(scene: Scene) -> Scene:
    boxes = scene.boxes[scene.kinds == "bicycle_rack"]
    boxes[:, 3:6] = KINDS["bicycle"].size
    boxes[:, 2] = boxes[:, 5] / 2
    return replace(
        scene,
        kinds=np.append(scene.kinds, ["bicycle"] * len(boxes)),
        boxes=np.vstack([scene.boxes, boxes]),
        velocity=np.vstack([scene.velocity, np.zeros((len(boxes), 2))]),
        reflectivity=np.append(scene.reflectivity, [0.5] * len(boxes)),
    )
