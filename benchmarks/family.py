"""The long checks of the encoders and heads. Each prints its figures, and any miss fails the run.

simulated  `pillars train CHOICE` on the built-in data reaches an mAP of 0.4
overfit    it learns four real KITTI frames by heart
ddp        it trains in two processes
latency    its size and speed at KITTI's full size, on real frames
painting   paint separates cars from taxis of the same shape, and nothing else does
memory     PillarNet trains on its 1440 x 1440 grid within 8 GB
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import median_seconds, pillars
from benchmarks.peers import DATA
from benchmarks.real import kitti_clouds
from pillars import Detector, load_settings, read_scores
from pillars.cpu.allocator import keep_freed_memory

ENCODERS = [
    "pillars",
    "mv3d",
    "complex_yolo",
    "pixor",
    "voxelnet",
    "second",
    "multiview",
    "pillarnet",
]
CHOICES = [*(f"encoder={name}" for name in ENCODERS), "head=pillar"]
FRAMES = "['000310','000339','000685','002024']"  # all their cars lie within the small grid


def train(folder, *settings):
    """-> the scores, the CPU seconds and the peak gigabytes."""
    before = sum(os.times()[2:4])
    _, gigabytes = pillars(
        "train", *settings, "trainer.enable_progress_bar=false", f"output={folder}"
    )
    return read_scores(folder), sum(os.times()[2:4]) - before, gigabytes


def simulated(folder, choice):
    scores, seconds, _ = train(folder, choice)
    return scores["mAP"] >= 0.4, f"mAP {scores['mAP']:.3f} in {seconds:.0f} CPU seconds"


def overfit(folder, choice):
    scores, seconds, _ = train(
        folder,
        choice,
        "experiment=kitti_small",
        f"dataset.root={DATA / 'kitti'}",
        f"dataset.train_split={FRAMES}",
        f"dataset.val_split={FRAMES}",
        "dataset.classes=[Car]",
        "augmentation=none",
        "metric=lidar",
        "trainer.max_epochs=50",
        "trainer.check_val_every_n_epoch=50",
    )
    return scores["mAP"] >= 0.9, f"Car AP {scores['mAP']:.3f} in {seconds:.0f} CPU seconds"


def ddp(folder, choice):
    few = ["dataset.train_scenes=8", "dataset.val_scenes=3", "trainer.max_epochs=1"]
    scores, _, _ = train(folder, choice, "trainer.devices=2", *few)
    return scores["frames"] == 3, f"scored {scores['frames']} frames"


def painting(folder):
    painted, plain = (
        train(folder / name, "experiment=painted_taxis", *settings)[0]["mAP"]
        for name, settings in [("painted", []), ("plain", ["dataset.fields=[x,y,z,intensity]"])]
    )
    return painted >= 0.85 and plain <= 0.6, f"mAP {painted:.3f} with paint, {plain:.3f} without"


def memory(folder):
    """Ten simulated sweeps at the real sensor's resolution, spread over the whole range."""
    sizes = ["train=1", "val=1", "test=0", "frames=3", "radius=50", "resolution=1"]
    pillars("simulate", "format=nuscenes", *sizes, f"output={folder / 'data'}")
    _, _, gigabytes = train(
        folder / "run",
        "experiment=pillarnet",
        f"dataset.root={folder / 'data'}",
        f"cache={folder / 'cache'}",
        "dataset.balance_classes=false",
        "batch_size=1",
        "trainer.max_epochs=1",
        "trainer.precision=32",
    )
    return gigabytes <= 8, f"{gigabytes:.2f} GB in fp32"


def latency(_, choice):
    """Of `dataset=kitti CHOICE` in fp32, with random weights."""
    network = load_settings("dataset=kitti", choice).blueprint().build()
    parameters = sum(parameter.numel() for parameter in network.parameters())
    keep_freed_memory()
    seconds = median_seconds(Detector(network, adapt=False), kitti_clouds()[::17])
    return True, f"{parameters / 1e6:.2f} M parameters, {1000 * seconds:.0f} ms"


FOR_EACH = {check.__name__: check for check in (simulated, overfit, ddp, latency)}
ONCE = {check.__name__: check for check in (painting, memory)}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    every = [*FOR_EACH, *ONCE]
    parser.add_argument("--checks", nargs="+", choices=every, default=every)
    parser.add_argument("--choices", nargs="+", default=CHOICES, metavar="GROUP=NAME")
    parser.add_argument("--output", type=Path, help="a folder to keep the runs in")
    options, misses = parser.parse_args(), 0
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.checks:
            for choice in [[]] if name in ONCE else [[choice] for choice in options.choices]:
                label = " ".join([name, *choice])
                folder = Path(options.output or scratch, label.replace(" ", "-").replace("=", "-"))
                met, figures = (FOR_EACH | ONCE)[name](folder, *choice)
                print(f"{label}: {figures}{'' if met else ' MISSED'}", flush=True)
                misses += not met
    return misses


if __name__ == "__main__":
    sys.exit(main())
