"""Labels, results and tables of any size, with no point clouds behind them."""

import json
import os

import numpy as np

from pillars.io import nuscenes
from pillars.io.files import official_split
from pillars.io.waymo.objects import WaymoBoxes

WAYMO_SIZES = np.array([[4.6, 2.0, 1.7], [0.9, 0.8, 1.7], [0.3, 0.8, 0.9], [1.8, 0.8, 1.8]])


def waymo_frame(random, labels, detections, reach=75.0):
    """Labels, and detections of which half are near one. Scores tie often."""
    types = random.choice(4, labels, p=[0.5, 0.3, 0.1, 0.1])
    sizes = WAYMO_SIZES[types] * random.uniform(0.9, 1.1, (labels, 3))
    boxes = np.column_stack(
        [
            random.uniform(-reach, reach, (labels, 2)),
            sizes[:, 2] / 2,
            sizes,
            random.uniform(-4, 4, labels),
        ]
    )
    points, levels = random.choice([0, 3, 5, 6, 80], labels), random.choice([0, 0, 0, 1, 2], labels)
    source = random.integers(labels, size=detections if labels else 0)
    found, near = boxes[source], random.random(len(source)) < 0.5
    found[:, :3] += random.normal(0, 0.05, (len(source), 3)) * found[:, 3:6].min(1, keepdims=True)
    found[~near, :2] = random.uniform(-reach, reach, ((~near).sum(), 2))
    found[:, 6] += random.normal(0, 0.08, len(source)) + np.pi * (random.random(len(source)) < 0.1)
    scores = (random.random(len(source)) * np.where(near, 1, 0.6)).round(2)
    return (
        WaymoBoxes.of(boxes, types + 1, points=points, difficulty=levels),
        WaymoBoxes.of(
            found, types[source] + 1, scores=scores, unlabelled=random.random(len(source)) < 0.05
        ),
    )


def write_nuscenes_tables(
    root, splits, samples, objects, seed=0, other_sensors=0, cloud=None, reach=55.0
):
    """v1.0-trainval tables for the scenes of official `splits`, with `objects` in each sample.

    `other_sensors` adds as many camera rows per LiDAR sweep. `cloud` is a file to link every
    sweep to. Some objects have no points, no attribute or no neighbour, and some are racks.
    """
    random = np.random.default_rng(seed)
    categories = [group[0] for group in nuscenes.CATEGORIES.values()] + [
        nuscenes.BICYCLE_RACK,
        "animal",
    ]
    level = {"translation": [0.9, 0.0, 1.8], "rotation": [1.0, 0.0, 0.0, 0.0]}
    tables = {
        name: []
        for name in ("scene", "sample", "sample_data", "ego_pose", "instance", "sample_annotation")
    }
    tables |= {
        "category": [{"token": name, "name": name} for name in categories],
        "attribute": [{"token": name, "name": name} for name in nuscenes.ATTRIBUTES[1:]],
        "visibility": [],
        "sensor": [
            {"token": c, "channel": c, "modality": m}
            for c, m in [("LIDAR_TOP", "lidar"), ("CAM_FRONT", "camera")]
        ],
        "calibrated_sensor": [
            {"token": c, "sensor_token": c, **level} for c in ("LIDAR_TOP", "CAM_FRONT")
        ],
        "log": [{"token": "log"}],
        "map": [{"token": "map", "log_tokens": ["log"], "filename": "v1.0-trainval/map.json"}],
    }
    for name in (scene for split in splits for scene in official_split(f"nuscenes_{split}")):
        _add_scene(tables, name, random, samples, objects, categories, other_sensors, reach)
    (root / "v1.0-trainval").mkdir(parents=True)
    for name, rows in tables.items():
        with (root / f"v1.0-trainval/{name}.json").open("w") as file:
            file.write(json.dumps(rows))
    if cloud is not None:
        (root / "sweeps/LIDAR_TOP").mkdir(parents=True)
        for row in tables["sample_data"]:
            if row["calibrated_sensor_token"] == "LIDAR_TOP":
                os.symlink(cloud, root / row["filename"])  # noqa: PTH211


def nuscenes_results(random, truth, detections, reach=55.0):
    """Detections for one `NuScenesTruth`: half near its labels, half anywhere. Scores tie often."""
    labelled = truth.objects
    near = labelled.take(
        random.integers(len(labelled), size=detections // 2) if len(labelled) else slice(0)
    )
    rest = detections - len(near)
    stray = np.column_stack(
        [truth.ego + random.uniform(-reach, reach, (rest, 2)), random.uniform(0.5, 3, (rest, 5))]
    )
    boxes = np.vstack(
        [near.boxes + random.normal(0, [0.7, 0.7, 0.1, 0.05, 0.05, 0.05, 1], (len(near), 7)), stray]
    )
    return nuscenes.NuScenesBoxes(
        boxes,
        np.append(near.labels, random.integers(10, size=rest)),
        random.normal(0, 1, (detections, 2)),
        random.integers(len(nuscenes.ATTRIBUTES), size=detections),
        np.append(random.random(len(near)), 0.6 * random.random(rest)).round(2),
    )


def _add_scene(tables, name, random, samples, objects, categories, other_sensors, reach):
    number = int(name.removeprefix("scene-"))

    def token(kind, index):
        return f"{number:08x}{kind:08x}{index:016x}"

    def links(kind, index, count):
        before, after = (
            token(kind, index - 1) * (index > 0),
            token(kind, index + 1) * (index + 1 < count),
        )
        return {"token": token(kind, index), "prev": before, "next": after}

    start, sweeps = 1_533_000_000_000_000 + number * 10**9, 10 * samples - 9
    tables["scene"].append({"token": name, "name": name, "log_token": "log"})
    for index in range(samples):
        tables["sample"].append(
            {**links(0, index, samples), "timestamp": start + index * 500_000, "scene_token": name}
        )
    for sensor in range(1 + other_sensors):
        channel = "CAM_FRONT" if sensor else "LIDAR_TOP"
        for index in range(sweeps):
            row = {**links(1 + sensor, index, sweeps), "timestamp": start + index * 50_000}
            place = [500 + index * 0.0123456789, 900.123456789012, 0.0]
            tables["ego_pose"].append(
                {
                    "token": row["token"],
                    "timestamp": row["timestamp"],
                    "translation": place,
                    "rotation": [0.8, 0.0, 0.0, 0.6],
                }
            )
            tables["sample_data"].append(
                row
                | {"sample_token": token(0, (index + 9) // 10), "ego_pose_token": row["token"]}
                | {"calibrated_sensor_token": channel, "is_key_frame": index % 10 == 0}
                | {"fileformat": "pcd", "height": 0, "width": 0}
                | {"filename": f"sweeps/{channel}/{row['token']}__{row['timestamp']}.pcd.bin"}
            )
    for thing in range(objects):
        category = str(random.choice(categories))
        size = (
            random.uniform(4, 9, 3)
            if category == nuscenes.BICYCLE_RACK
            else random.uniform(0.5, 3, 3)
        )
        place = np.append(np.array([500, 900]) + random.uniform(-reach, reach, 2), 1.0)
        step, half_turn = np.append(random.normal(0, 0.2, 2), 0), random.uniform(-1.5, 1.5)
        length = 1 if random.random() < 0.1 else samples
        tables["instance"].append({"token": token(99, thing), "category_token": category})
        for index in range(length):
            tables["sample_annotation"].append(
                links(100 + thing, index, length)
                | {"sample_token": token(0, index), "instance_token": token(99, thing)}
                | {
                    "translation": (place + index * step).round(3).tolist(),
                    "size": size.round(3).tolist(),
                }
                | {
                    "rotation": [np.cos(half_turn), 0.0, 0.0, np.sin(half_turn)],
                    "visibility_token": "4",
                }
                | {"attribute_tokens": [a for a in [nuscenes.ATTRIBUTES[random.integers(5)]] if a]}
                | {
                    "num_lidar_pts": int(random.integers(4)),
                    "num_radar_pts": int(random.integers(2)),
                }
            )
