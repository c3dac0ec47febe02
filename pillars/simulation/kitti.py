"""Simulated frames in KITTI's layout. Each is a scene of its own."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from pillars.io.kitti import Calibration
from pillars.simulation.camera import class_map, class_numbers, write_view
from pillars.simulation.plan import Plan
from pillars.simulation.sensor import Sensor
from pillars.simulation.street import CLASS_OF_KIND, SENSOR_HEIGHT, SENSOR_POSE, simulate_street

_CAMERA_DROP = 0.08  # below the LiDAR
_CALIBRATION = Calibration(
    projection=np.array([[720.0, 0, 621, 45], [0, 720, 173, 0], [0, 0, 1, 0]]),
    camera_from_lidar=np.array(
        [[0, -1, 0, 0], [0, 0, -1, -_CAMERA_DROP], [1, 0, 0, -0.27], [0, 0, 0, 1]]
    ),
    image_size=(1242, 375),
)
_PAINTS = class_numbers(CLASS_OF_KIND, ["background", "car", "pedestrian", "cyclist"])


def write_kitti(root: Path, plan: Plan) -> None:
    azimuths = np.radians(np.linspace(-50, 50, plan.columns(1100)))
    sensor = Sensor(np.radians(np.linspace(2, -24.8, 64)), azimuths, 80.0)
    area = (5.0, -0.6 * plan.radius, 1.5 * plan.radius, 0.6 * plan.radius)
    ids: dict[str, list[str]] = defaultdict(list)
    for split, _, random in plan.each_scene():
        for _ in range(plan.frames):
            number = len(ids["test"]) if split == "test" else len(ids["train"]) + len(ids["val"])
            ids[split].append(name := f"{number:06}")
            street = simulate_street(random, area, sensor)
            rows = _CALIBRATION.camera_objects(street.boxes, street.names, street.visibility)
            rows = replace(rows, occlusion=np.digitize(1 - street.visibility, [0.15, 0.5]))
            files = {
                f"velodyne/{name}.bin": street.points.tobytes(),
                f"calib/{name}.txt": _calibration_text(),
            }
            if split != "test":
                files[f"label_2/{name}.txt"] = rows.take(rows.truncation < 1).text().encode()
                files[f"planes/{name}.txt"] = (
                    f"# Plane\nWidth 4\nHeight 1\n0 -1 0 {SENSOR_HEIGHT - _CAMERA_DROP}\n".encode()
                )
            folder = "testing" if split == "test" else "training"
            camera = _CALIBRATION.camera(f"{folder}/image_2/{name}.png")
            classes = class_map(camera, SENSOR_POSE, street.scene, 0.0, _PAINTS, shrink=3)
            write_view(root, camera, classes)
            for file, content in files.items():
                path = root / folder / file
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
    (root / "ImageSets").mkdir()
    for split, names in ids.items():
        (root / "ImageSets" / f"{split}.txt").write_text("".join(f"{name}\n" for name in names))


def _calibration_text() -> bytes:
    matrices = {f"P{camera}": _CALIBRATION.projection for camera in range(4)} | {
        "R0_rect": np.eye(3),
        "Tr_velo_to_cam": _CALIBRATION.camera_from_lidar[:3],
        "Tr_imu_to_velo": np.eye(4)[:3],
    }
    lines = (
        f"{key}: {' '.join(f'{v:e}' for v in matrix.flat)}\n" for key, matrix in matrices.items()
    )
    return "".join(lines).encode()
