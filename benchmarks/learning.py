"""Every dataset with either head, at a reduced size, on simulated data under its official metric.

The last run repeats nuScenes with one sweep, which leaves velocity to be guessed.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SIMULATIONS = {
    "kitti": ["train=60", "val=15"],
    "nuscenes": ["train=100", "val=12", "frames=3", "radius=20"],
    "waymo": ["train=120", "val=25", "frames=2"],
}
SHOWN = {
    "kitti": ["Mean/bev/moderate/R40", "Mean/3d/moderate/R40"],
    "nuscenes": ["mAP", "NDS", "mAVE"],
    "waymo": ["Mean/L2/AP", "Mean/L2/APH"],
}
RUNS = [(dataset, [f"head={head}"]) for dataset in SIMULATIONS for head in ("anchor", "center")]
RUNS.append(("nuscenes", ["head=center", "dataset.sweeps=1"]))


def pillars(*arguments):
    subprocess.run(
        [sys.executable, "-m", "pillars", *arguments], check=True, stdout=subprocess.DEVNULL
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for dataset, size in SIMULATIONS.items():
            pillars("simulate", f"format={dataset}", "test=0", *size, f"output={folder}/{dataset}")
        for number, (dataset, settings) in enumerate(RUNS):
            start, output = time.perf_counter(), Path(folder, str(number))
            places = [
                f"dataset.root={folder}/{dataset}",
                f"cache={folder}/cache",
                f"output={output}",
            ]
            pillars("train", f"experiment={dataset}_small", *settings, *places)
            scores = json.loads((output / "metrics.json").read_text())
            shown = ", ".join(f"{key} {scores[key]:.3f}" for key in SHOWN[dataset])
            print(
                f"{dataset} {' '.join(settings)}: {shown} ({time.perf_counter() - start:.0f} s)",
                flush=True,
            )
