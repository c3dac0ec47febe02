"""The real KITTI frames as a user's own folder: derived settings against hand-set ones, and
fine-tuning against training from scratch. Name some of the runs to make only those.

The clouds become PCD files with intensity from 0 to 255 and the ground at z = 0, and the labels of
every class become CSV files. The hand-set run has dataset=kitti's values, moved to match.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measure import pillars
from benchmarks.peers import DATA, MMDET3D_WEIGHTS
from pillars import read_points, read_scores
from pillars.io.kitti import Calibration, KittiObjects
from pillars.io.pcd import write_pcd

SENSOR_HEIGHT = 1.73
HAND_SET = [
    "dataset.grid.range=[0,-39.68,-1.27,69.12,39.68,2.73]",
    "dataset.grid.pillar_size=0.16",
    "dataset.region=[[0,0],[80,-72],[80,72]]",  # the camera's view
    "dataset.scaling.intensity=0.0039216",
    "dataset.classes=[Car,Pedestrian,Cyclist]",
    "dataset.facts.Car={size:[3.9,1.6,1.56],z:0.73,match:[0.6,0.45],paste:15}",
    "dataset.facts.Pedestrian={size:[0.8,0.6,1.73],z:1.13,match:[0.5,0.35],paste:15}",
    "dataset.facts.Cyclist={size:[1.76,0.6,1.73],z:1.13,match:[0.5,0.35],paste:15}",
    "augmentation.flip.axes=[y]",
    "augmentation.rotate.limit=0.7854",
]


def rewrite_kitti(kitti, root):
    (root / "labels").mkdir(parents=True)
    for file in sorted(kitti.glob("training/velodyne/*.bin")):
        points = read_points(file) * [1, 1, 1, 255] + [0, 0, SENSOR_HEIGHT, 0]
        write_pcd(root / f"points/{file.stem}.pcd", points, ["x", "y", "z", "intensity"])
        rows = KittiObjects.read(kitti / f"training/label_2/{file.stem}.txt")
        rows = rows.take(np.asarray(rows.names) != "DontCare")
        calibration = Calibration.read(kitti / f"training/calib/{file.stem}.txt", None)
        boxes = calibration.lidar_boxes(rows) + np.array([0, 0, SENSOR_HEIGHT, 0, 0, 0, 0])
        lines = ["class,x,y,z,length,width,height,yaw"]
        for name, box in zip(rows.names, boxes, strict=True):
            lines.append(",".join([name, *(f"{value:.3f}" for value in box)]))
        (root / f"labels/{file.stem}.csv").write_text("\n".join(lines) + "\n")
    for split in ("train", "val"):
        shutil.copyfile(kitti / f"ImageSets/{split}.txt", root / f"{split}.txt")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        rewrite_kitti(DATA / "kitti", folder / "data")
        pillars("import", f"checkpoint={MMDET3D_WEIGHTS}", f"output={folder}/imported.ckpt")
        runs = {
            "derived": [],
            "hand-set": HAND_SET,
            "fine-tuned": [f"weights={folder}/imported.ckpt"],
        }
        places = [f"dataset.root={folder}/data", f"cache={folder}/cache"]
        for name in sys.argv[1:] or runs:
            output = folder / name
            seconds, _ = pillars(
                "train", "dataset=folder", *places, *runs[name], f"output={output}"
            )
            print(
                f"{name}: Car AP {read_scores(output)['Car/AP']:.3f} ({seconds:.0f} s)", flush=True
            )
