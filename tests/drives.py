"""Made-up drives: boxes as a detector would give them, and scans of a street with walls."""

from pathlib import Path

import numpy as np

from pillars import Detections
from pillars.geometry.poses import transform, transform_boxes, yaw_pose
from pillars.io.boxes_json import write_boxes
from pillars.io.pose_files import pose_row

NAMES = ("Car", "Pedestrian")
# At time 0 in the world, with their velocity: an oncoming car, a parked one and a pedestrian.
THINGS = np.array(
    [
        [60, 4, -0.9, 4.4, 1.9, 1.6, 3.1416, -10, 0],
        [25, -5, -0.9, 4.0, 1.7, 1.5, 0.1, 0, 0],
        [30, 9, -0.8, 0.7, 0.6, 1.8, -1.5708, 0, -1.2],
    ]
)
LABELS = np.array([0, 0, 1])


def pose_at(time, speed=6.0, turning=0.03):
    pose = yaw_pose(turning * time)
    pose[0, 3] = speed * time
    return pose


def true_boxes(time):
    boxes = THINGS[:, :7].copy()
    boxes[:, :2] += time * THINGS[:, 7:]
    return boxes


def detected(times, seed=0, noise=0.05, hidden=lambda thing, time: False):
    """Each frame's detections, pose and time. One heading in ten is turned round."""
    random, frames = np.random.default_rng(seed), []
    for time in times:
        boxes = true_boxes(time) + random.normal(0, noise, (3, 7)) * [1, 1, 1, 1, 0.5, 0.5, 0.5]
        boxes[:, 6] += np.pi * (random.random(3) < 0.1) * (time > times[1])
        boxes = transform_boxes(boxes, np.linalg.inv(pose := pose_at(time)))
        found = Detections(boxes, random.uniform(0.7, 0.9, 3), LABELS, NAMES)
        frames.append((found.take(~np.array([hidden(n, time) for n in range(3)])), pose, time))
    return frames


def by_thing(frames, tracked):
    """For each thing, a row for each frame with a box on it: time, id, box and velocity, in the
    world."""
    rows = [[], [], []]
    for (_, pose, time), found in zip(frames, tracked, strict=True):
        boxes, velocity = transform_boxes(found.boxes, pose), found.velocity @ pose[:2, :2].T
        for id, box, own in zip(found.ids, boxes, velocity, strict=True):
            distances = np.hypot(*(true_boxes(time)[:, :2] - box[:2]).T)
            assert distances.min() < 1
            rows[distances.argmin()].append([time, id, *box, *own])
    return [np.array(each) for each in rows]


def save(frames, names=None):
    """As boxes.json and poses.txt."""
    names = names or [f"{number:06}" for number in range(len(frames))]
    write_boxes(Path("boxes.json"), {n: frame[0] for n, frame in zip(names, frames, strict=True)})
    Path("poses.txt").write_text("".join(pose_row(pose) for _, pose, _ in frames))


def scan(pose, seed=0, street=0):
    """(N, 4) points on the ground and on 40 houses, drawn anew for each seed."""
    layout, random = np.random.default_rng(street), np.random.default_rng([seed, 1])
    ends = layout.uniform([-30, -30], [60, 30], (40, 1, 2))
    sides = layout.uniform(-6, 6, (40, 1, 2))
    walls = (ends + sides * random.random((40, 250, 1))).reshape(-1, 2)
    walls = np.column_stack([walls, random.uniform(-1.73, 1, len(walls))])
    xyz = np.vstack([walls, random.uniform([-30, -30, -1.74], [60, 30, -1.72], (12_000, 3))])
    xyz = transform(xyz, np.linalg.inv(pose))
    return np.column_stack([xyz, random.random(len(xyz))]).astype(np.float32)
