"""KITTI tracking's sequences with PointRCNN's boxes, and their HOTA by `trackeval`."""

import contextlib
import io
import shutil
import tarfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.peers import DATA
from pillars import Detections
from pillars.io.kitti import Calibration, KittiObjects

VAL = [1, 6, 8, 10, 12, 13, 14, 15, 16, 18, 19]
TUNING = [number for number in range(21) if number not in VAL]
# From PointRCNN's logits to probabilities, fitted on the tuning sequences.
CALIBRATION = {"Car": (0.81, -1.85), "Pedestrian": (1.26, -3.82)}


@dataclass
class Sequence:
    name: str
    calibration: Calibration
    poses: np.ndarray  # (F, 4, 4) of the LiDAR
    labels: np.ndarray  # the words of each row

    @classmethod
    def read(cls, folder, number):
        name = f"{number:04}"
        calibration = Calibration.read(folder / f"calib/{name}.txt")
        rows = np.loadtxt(folder / f"poses_orbslam3/{name}.txt").reshape(-1, 3, 4)
        poses = np.tile(np.eye(4), (len(rows), 1, 1))
        poses[:, :3] = rows
        mount = calibration.camera_from_lidar
        labels = np.loadtxt(folder / f"label_02/{name}.txt", str)
        return cls(name, calibration, np.linalg.inv(mount) @ poses @ mount, labels)

    def pointrcnn(self, folder, kind):
        """Its rows for one class: frame, type, 2D box, logit, the camera's box, alpha."""
        text = Path(folder, f"pointrcnn_{kind}_val/{self.name}.txt").read_text()
        return np.array(text.replace(",", " ").split(), float).reshape(-1, 15)

    def frames(self, folder, kinds):
        """Each frame's detections of some classes, its pose and its time."""
        tables = [self.pointrcnn(folder, kind) for kind in kinds]
        rows, labels = np.concatenate(tables), np.repeat(range(len(kinds)), [*map(len, tables)])
        slope, offset = np.array([CALIBRATION[kind] for kind in kinds])[labels].T
        scores = 1 / (1 + np.exp(-slope * rows[:, 6] - offset))
        found = Detections(self.lidar_boxes(rows[:, 7:14]), scores, labels, tuple(kinds))
        return [(found.take(rows[:, 0] == n), pose, n / 10) for n, pose in enumerate(self.poses)]

    def lidar_boxes(self, camera_boxes):
        unused = np.zeros(len(camera_boxes))
        rows = KittiObjects(unused, unused, unused, unused, unused, camera_boxes, unused)
        return self.calibration.lidar_boxes(rows)

    def in_image(self, tracked):
        """Each frame's tracks -> the frames, ids and camera rows of those that the image shows."""
        frames = np.repeat(range(len(tracked)), [*map(len, tracked)])
        every = Detections.join(tracked)
        rows = self.calibration.camera_objects(every.boxes, every.names, every.scores)
        shown = rows.truncation < 1
        return frames[shown], every.ids[shown], rows.take(shown)


def unpack(folder):
    with tarfile.open(DATA / "tracking/kitti-tracking.tar.xz") as archive:
        archive.extractall(folder, filter="data")


def hota(folder, tracked, kind):
    """`tracked` is each val `Sequence` with its frames' tracks; `folder` is the unpacked one."""
    import trackeval

    shutil.rmtree(results := folder / "trackers/pillars/data", ignore_errors=True)
    results.mkdir(parents=True)
    for sequence, frames in tracked:
        numbers, ids, rows = sequence.in_image(frames)
        values = np.column_stack([rows.image_boxes, rows.camera_boxes, rows.scores])
        lines = (
            f"{number} {id} {name} 0 0 0 {' '.join(map(str, own))}\n"
            for number, id, name, own in zip(numbers, ids, rows.names, values, strict=True)
        )
        (results / f"{sequence.name}.txt").write_text("".join(lines))
    places = {"GT_FOLDER": str(folder), "TRACKERS_FOLDER": str(folder / "trackers")}
    quiet = dict.fromkeys(["OUTPUT_SUMMARY", "OUTPUT_DETAILED", "PLOT_CURVES"], False)
    with contextlib.redirect_stdout(io.StringIO()):
        choices = {"SPLIT_TO_EVAL": "val", "CLASSES_TO_EVAL": [kind.lower()]}
        dataset = trackeval.datasets.Kitti2DBox(places | choices)
        evaluator = trackeval.Evaluator(quiet | {"LOG_ON_ERROR": None})
        scores, _ = evaluator.evaluate([dataset], [trackeval.metrics.HOTA()])
    combined = scores["Kitti2DBox"]["pillars"]["COMBINED_SEQ"]
    return 100 * combined[kind.lower()]["HOTA"]["HOTA"].mean()
