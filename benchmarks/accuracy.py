"""`kitti_quick` from scratch on the real KITTI frames: its scores, its time and its speed.

The plot of accuracy against latency goes to outputs/accuracy.png.
"""

import statistics
import tempfile
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.measure import median_seconds, pillars
from benchmarks.peers import MMDET3D_WEIGHTS, ask
from benchmarks.real import KITTI, car_scores, kitti_clouds, released_checkpoint
from benchmarks.training_step import WARM_UP, time_mmdet3d
from pillars import Detector, evaluate, read_scores
from pillars.cpu.allocator import keep_freed_memory

PEER_STEPS = 1080  # 20 epochs of 108 frames at batch 2
SEEDS = range(3)


def train(folder, seed):
    """With empty caches -> the run's folder."""
    places = f"cache={folder}/cache{seed}", f"output={folder}/{seed}"
    seconds, _ = pillars("train", "experiment=kitti_quick", *KITTI, f"seed={seed}", *places)
    bev, volume = car_scores(read_scores(folder / str(seed)))
    print(f"Seed {seed}: BEV {bev:.1f}, 3D {volume:.1f}, {seconds:.0f} s", flush=True)
    return folder / str(seed)


def compare(folder, runs):
    """-> for each model, its seconds for a frame and its 3D scores."""
    keep_freed_memory()
    released_checkpoint(released := folder / "released.ckpt").save()
    own = evaluate(*KITTI, f"checkpoint={released}", "report=false", f"output={folder}/scores")
    models = {
        "kitti_quick, 108 frames, each seed": (
            runs[0] / "checkpoints/best.ckpt",
            [car_scores(read_scores(run)) for run in runs],
        ),
        "The released weights, 3,712 frames": (released, [car_scores(own)]),
    }
    clouds, points = kitti_clouds(), {}
    theirs = ask("mmdet3d", "detect", weights=str(MMDET3D_WEIGHTS), clouds=clouds)
    peer = statistics.median(theirs["seconds"])
    for name, (checkpoint, scores) in models.items():
        seconds = median_seconds(Detector.load(checkpoint), clouds)
        bev, volume = map(statistics.mean, zip(*scores, strict=True))
        print(
            f"{name}: BEV {bev:.1f}, 3D {volume:.1f},"
            f" {1000 * seconds:.0f} ms ({peer / seconds:.1f}x)"
        )
        points[name] = seconds, [volume for _, volume in scores]
    # It finds the same boxes with the same weights.
    return points | {"The same in mmdetection3d": (peer, car_scores(own)[1:])}


def plot(points, path):
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="Milliseconds a frame, on 2 cores in fp32")
    axes.set_ylabel("Car 3D moderate R40")
    for name, (seconds, scores) in points.items():
        axes.plot([1000 * seconds] * len(scores), scores, "o", label=name)
    axes.set_xticks(ticks := [20, 50, 100, 200, 500, 1000], map(str, ticks))
    axes.minorticks_off()
    axes.margins(y=0.15)
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path)


if __name__ == "__main__":
    seconds = PEER_STEPS * statistics.median(time_mmdet3d()["seconds"][WARM_UP:])
    print(f"mmdetection3d's {PEER_STEPS} steps would take {seconds:.0f} s", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        runs = [train(folder, seed) for seed in SEEDS]
        plot(compare(folder, runs), Path("outputs/accuracy.png"))
