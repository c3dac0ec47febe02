"""Simulated drives as Waymo records them: five LiDARs, two returns, a pose per pixel, at 10 Hz."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pillars.geometry import points_in_boxes, wrap_angle
from pillars.geometry.poses import make_poses, transform, transform_boxes, yaw_quaternions
from pillars.io.waymo.objects import CLASSES, WaymoBoxes
from pillars.io.waymo.range_images import Lidar, Scan
from pillars.simulation.plan import Plan
from pillars.simulation.scene import Drive, Scene
from pillars.simulation.sensor import Sensor
from pillars.structures import OTHER, label_names

_COUNTS = {"car": 9, "pedestrian": 7, "cyclist": 5, "sign": 2}
_PERIOD, _EPOCH = 0.1, 1_550_000_000_000_000


def _mount(x: float, y: float, z: float, yaw: float) -> np.ndarray:
    return make_poses(yaw_quaternions(np.array(yaw)), [x, y, z])


_TOP_BEAMS = np.radians(2.4 - 20 * np.linspace(1, 0, 64) ** 1.5).tolist()
_SIDE_LIMITS = (math.radians(-89), math.radians(30))
LIDARS = {
    1: Lidar(_mount(1.43, 0, 2.18, 2.58), _TOP_BEAMS, (_TOP_BEAMS[0], _TOP_BEAMS[-1])),
    2: Lidar(_mount(2.6, 0, 0.69, 0.02), [], _SIDE_LIMITS),
    3: Lidar(_mount(1.8, 1.02, 0.98, 1.56), [], _SIDE_LIMITS),
    4: Lidar(_mount(1.8, -1.02, 0.98, -1.58), [], _SIDE_LIMITS),
    5: Lidar(_mount(-1.15, 0, 0.47, 3.12), [], _SIDE_LIMITS),
}


@dataclass(frozen=True, eq=False)
class WaymoFrame:
    timestamp: int
    pose: np.ndarray  # (4, 4) world_from_vehicle
    images: dict[int, list[np.ndarray]]  # per LiDAR, two (H, W, 4) returns
    pixel_poses: np.ndarray  # (H, W, 6) of the top LiDAR
    labels: WaymoBoxes
    velocity: np.ndarray  # (M, 2) in the world
    zone: np.ndarray  # (7,) the no-label zone, as a box in the world


def simulate_segment(plan: Plan, random: np.random.Generator) -> Iterator[WaymoFrame]:
    drive = Drive.random(random)
    scene = Scene.random(random, _COUNTS, plan.surroundings, drive, (plan.frames - 1) * _PERIOD)
    names = np.where(scene.kinds == "car", "vehicle", scene.kinds)
    types = label_names(names, CLASSES)
    zone = transform_boxes(np.array([[-plan.radius, 0, 0, 8, 16, 20, 0]]), drive.pose(0.0))
    start = _EPOCH + int(random.integers(10**12))
    for step in range(plan.frames):
        time = step * _PERIOD
        pose = _sway(drive, np.array([time]))[1][0]
        images, scans, hidden = {}, [], np.ones(len(types))
        for number, lidar in LIDARS.items():
            shape = (
                (64, plan.columns(2650)) if number == 1 else (plan.columns(200), plan.columns(600))
            )
            # Only the top LiDAR's motion within a sweep is recorded.
            offsets = np.linspace(-0.5, 0.5, shape[1]) * _PERIOD * (number == 1)
            angles_and_position, poses = _sway(drive, time + offsets)
            sensor = Sensor(*lidar.angles(*shape), 75.0 if number == 1 else 20.0)
            sweep = sensor.sweep(scene, time, poses @ lidar.vehicle_from_sensor, random)
            own_poses = None
            if number == 1:
                pixel_poses = own_poses = np.tile(
                    angles_and_position.astype(np.float32), (shape[0], 1, 1)
                )
                hidden = 1 - sweep.visibility
            through = np.append(np.isin(scene.kinds, ["tree", "bush"]), False)[sweep.struck]
            behind = np.where(through & (sweep.distance > 0), sweep.distance + 0.4, 0)
            images[number] = [_image(d, sweep.intensity) for d in (sweep.distance, behind)]
            for image in images[number]:
                scans.append(lidar.scan(image, own_poses, pose))
                in_zone = points_in_boxes(transform(scans[-1].points[:, :3], pose), zone)[0]
                image[image[..., 0] > 0, 3] = np.where(in_zone, 1, -1)

        world_boxes = scene.boxes_at(time)
        labelled = (types != OTHER) & ~points_in_boxes(world_boxes, zone)[0]
        boxes = transform_boxes(world_boxes[labelled], np.linalg.inv(pose))
        labels = WaymoBoxes.of(
            boxes,
            types[labelled] + 1,
            points=points_in_boxes(Scan.join(scans).points, boxes).sum(1),
            difficulty=np.where(hidden[labelled] > 0.7, 2, 0),
        )
        timestamp = start + round(time * 1e6)
        yield WaymoFrame(
            timestamp, pose, images, pixel_poses, labels, scene.velocity[labelled], zone[0]
        )


def _sway(drive: Drive, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The vehicle, rocking a little: (T, 6) roll, pitch, yaw and position, and (T, 4, 4) poses."""
    roll, pitch, zero = 0.004 * np.sin(5 * times + 1), 0.003 * np.cos(3 * times), 0 * times
    about_x = make_poses(np.column_stack([np.cos(roll / 2), np.sin(roll / 2), zero, zero]), 0)
    about_y = make_poses(np.column_stack([np.cos(pitch / 2), zero, np.sin(pitch / 2), zero]), 0)
    values = np.column_stack([roll, pitch, wrap_angle(drive.yaw(times)), drive.position(times)])
    return values, drive.pose(times) @ about_y @ about_x


def _image(distance: np.ndarray, intensity: np.ndarray) -> np.ndarray:
    channels = np.dstack([distance, intensity, intensity / 8, -np.ones_like(distance)])
    return np.where(distance[..., None] > 0, channels, -1).astype(np.float32)
