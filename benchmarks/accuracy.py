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
    """With empty caches -> the checkpoint."""
    places = f"cache={folder}/cache{seed}", f"output={folder}/{seed}"
    seconds, _ = pillars("train", "experiment=kitti_quick", *KITTI, f"seed={seed}", *places)
    bev, volume = car_scores(read_scores(folder / str(seed)))
    print(f"Seed {seed}: BEV {bev:.1f}, 3D {volume:.1f}, {seconds:.0f} s", flush=True)
    return folder / f"{seed}/checkpoints/best.ckpt"


def compare(folder, models):
    """Each name's checkpoints -> its seconds for a frame, and each checkpoint's 3D score."""
    keep_freed_memory()
    clouds, points = kitti_clouds(), {}
    theirs = ask("mmdet3d", "detect", weights=str(MMDET3D_WEIGHTS), clouds=clouds)
    peer = statistics.median(theirs["seconds"])
    for number, (name, paths) in enumerate(models.items()):
        seconds = median_seconds(Detector.load(paths[0]), clouds)
        outputs = (f"output={folder}/scores{number}-{n}" for n in range(len(paths)))
        scores = [
            car_scores(evaluate(*KITTI, f"checkpoint={path}", "report=false", output))
            for path, output in zip(paths, outputs, strict=True)
        ]
        bev, volume = map(statistics.mean, zip(*scores, strict=True))
        print(
            f"{name}: BEV {bev:.1f}, 3D {volume:.1f},"
            f" {1000 * seconds:.0f} ms ({peer / seconds:.1f}x)"
        )
        points[name] = seconds, [volume for _, volume in scores]
    # It finds the same boxes with the same weights.
    return points | {"The same in mmdetection3d": (peer, scores[0][1:])}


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
        released_checkpoint(folder / "released.ckpt").save()
        models = {
            "kitti_quick, 108 frames, each seed": [train(folder, seed) for seed in SEEDS],
            "The released weights, 3,712 frames": [folder / "released.ckpt"],
        }
        plot(compare(folder, models), Path("outputs/accuracy.png"))
