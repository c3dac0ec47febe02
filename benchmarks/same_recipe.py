"""Both frameworks from scratch on the real KITTI frames, with one small network and four seeds.

Each has its own initial weights, augmentation, encoder and loss. Name one to run only that.
"""

import statistics

from benchmarks.measure import each_in_a_folder
from benchmarks.peers import ask
from benchmarks.real import KITTI, car_scores, frames_for_mmdet3d
from pillars import Detections, load_settings, train

SEEDS, EPOCHS, BATCH_SIZE = range(4), 20, 2
NETWORK = {
    "extent": [0, -25.6, -3, 51.2, 25.6, 1],
    "pillar_size": 0.2,
    "max_points": 8,
    "width": 32,
    "channels": [32, 32, 64],
    "layers": [3, 3, 3],
    "output_channels": 16,
}
SETTINGS = [
    f"dataset.grid.range={NETWORK['extent']}",
    f"dataset.grid.pillar_size={NETWORK['pillar_size']}",
    f"encoder.channels=[{NETWORK['width']}]",
    *(f"backbone.{key}={NETWORK[key]}" for key in ("channels", "layers", "output_channels")),
    f"batch_size={BATCH_SIZE}",
    f"trainer.max_epochs={EPOCHS}",
    f"trainer.check_val_every_n_epoch={EPOCHS}",
    "augmentation.paste.top_up=true",
]


def mmdet3d(_):
    _report("mmdetection3d", map(_peer_scores, SEEDS))


def pillars(folder):
    runs = (train(*KITTI, *SETTINGS, f"seed={seed}", f"output={folder}/{seed}") for seed in SEEDS)
    _report("Pillars", (run.scores for run in runs))


def _peer_scores(seed):
    data = load_settings(*KITTI).build_datamodule()
    val = data.evaluation.reader
    found = ask(
        "mmdet3d",
        "fit",
        frames=frames_for_mmdet3d(data.training_batches.reader),
        clouds=[val.points(index) for index in range(len(val))],
        network=NETWORK,
        seed=seed,
        epochs=EPOCHS,
        batch_size=BATCH_SIZE,
    )
    for index, own in enumerate(found):
        data.evaluation.add(index, Detections(**own, class_names=("Pedestrian", "Cyclist", "Car")))
    return data.evaluation.finish()


def _report(name, runs):
    for view, scores in zip(("BEV", "3D"), zip(*map(car_scores, runs), strict=True), strict=True):
        error = statistics.stdev(scores) / len(scores) ** 0.5
        seeds = ", ".join(f"{score:.1f}" for score in scores)
        print(f"{name}, {view}: {statistics.mean(scores):.1f} +- {error:.1f} ({seeds})", flush=True)


if __name__ == "__main__":
    each_in_a_folder(mmdet3d, pillars)
