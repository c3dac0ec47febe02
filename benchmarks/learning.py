"""Every dataset with either head, at a reduced size, on simulated data under its official metric.

The last run repeats nuScenes with one sweep, which leaves velocity to be guessed.
"""

import tempfile
from pathlib import Path

from benchmarks.measure import pillars
from pillars import read_scores

SIMULATIONS = {
    "kitti": ["train=60", "val=15"],
    "nuscenes": ["train=50", "val=6", "frames=8", "radius=20", "resolution=0.35"],
    "waymo": ["train=120", "val=25", "frames=2"],
}
SHOWN = {
    "kitti": ["Mean/bev/moderate/R40", "Mean/3d/moderate/R40"],
    "nuscenes": ["mAP", "NDS", "mAVE", "car/AVE"],
    "waymo": ["Mean/L2/AP", "Mean/L2/APH"],
}
RUNS = [(dataset, [f"head={head}"]) for dataset in SIMULATIONS for head in ("anchor", "center")]
RUNS.append(("nuscenes", ["head=center", "dataset.sweeps=1"]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for dataset, size in SIMULATIONS.items():
            pillars("simulate", f"format={dataset}", "test=0", *size, f"output={folder}/{dataset}")
        for number, (dataset, settings) in enumerate(RUNS):
            output = Path(folder, str(number))
            places = [
                f"dataset.root={folder}/{dataset}",
                f"cache={folder}/cache",
                f"output={output}",
            ]
            seconds, _ = pillars("train", f"experiment={dataset}_small", *settings, *places)
            scores = read_scores(output)
            shown = ", ".join(f"{key} {scores[key]:.3f}" for key in SHOWN[dataset])
            print(
                f"{dataset} {' '.join(settings)}: {shown} ({seconds:.0f} s)",
                flush=True,
            )
