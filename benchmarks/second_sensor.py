"""`dataset=folder` on nuScenes' sensor: trained on one scene, and scored on the other.

Further arguments are settings for each run.
"""

import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.cars import SCENES, nuscenes_cars
from pillars import train
from pillars.io.pcd import write_pcd


def write_folder(root):
    """With the cars that are within 50 m and hold 5 points or more."""
    for scene in SCENES:
        (root / "labels" / scene).mkdir(parents=True)
        _, clouds, truths = nuscenes_cars([scene])
        for number, (cloud, (boxes, counts)) in enumerate(zip(clouds, truths, strict=True)):
            write_pcd(
                root / f"points/{scene}/{number}.pcd", cloud[:, :4], ["x", "y", "z", "intensity"]
            )
            rows = (f"Car,{','.join(f'{value:.3f}' for value in box)}" for box in boxes[counts])
            table = "\n".join(["class,x,y,z,length,width,height,yaw", *rows])
            (root / f"labels/{scene}/{number}.csv").write_text(table)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_folder(root := Path(scratch, "data"))
        for learned, scored in (SCENES, SCENES[::-1]):
            splits = f"dataset.train_split=[{learned}]", f"dataset.val_split=[{scored}]"
            settings = ["dataset=folder", f"dataset.root={root}", *splits, *sys.argv[1:]]
            scores = [
                train(*settings, f"seed={seed}", f"output={scratch}/{learned}-{seed}").scores[
                    "Car/AP"
                ]
                for seed in range(3)
            ]
            print(f"{learned} to {scored}: Car AP {statistics.mean(scores):.3f}", flush=True)
