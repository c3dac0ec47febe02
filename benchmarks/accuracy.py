"""Time to accuracy, from scratch on the real KITTI frames. Name some to run only those."""

import statistics

from benchmarks.measure import each_in_a_folder, pillars
from benchmarks.real import KITTI
from benchmarks.training_step import WARM_UP, time_mmdet3d
from pillars import read_scores

PEER_STEPS = 1080  # 20 epochs of 108 frames at batch 2, which gave it 79.6 and 51.6
PEER_RECIPE = [
    "batch_size=2",
    "trainer.max_epochs=20",
    "trainer.check_val_every_n_epoch=20",
    "augmentation.paste.top_up=true",
]


def quick(folder):
    theirs = PEER_STEPS * statistics.median(time_mmdet3d()["seconds"][WARM_UP:])
    print(f"mmdetection3d's {PEER_STEPS} steps would take {theirs / 60:.0f} min", flush=True)
    ours = _train(folder, "experiment=kitti_quick")[0]
    print(f"That is {theirs / ours:.1f}x as soon")


def same_recipe(folder):
    runs = [_train(folder / str(seed), *PEER_RECIPE, f"seed={seed}") for seed in range(3)]
    _, bev, volume = map(statistics.mean, zip(*runs, strict=True))
    print(f"Mean: BEV {bev:.1f}, 3D {volume:.1f}")


def _train(folder, *settings):
    """-> the seconds of the whole command, with empty caches, and Car's moderate R40 scores."""
    places = f"cache={folder}/cache", f"output={folder}/run"
    seconds, _ = pillars("train", *KITTI, *settings, *places)
    bev, volume = (
        read_scores(folder / "run")[f"Car/{view}/moderate/R40"] for view in ("bev", "3d")
    )
    print(f"{' '.join(settings)}: BEV {bev:.1f}, 3D {volume:.1f}, {seconds:.0f} s", flush=True)
    return seconds, bev, volume


if __name__ == "__main__":
    each_in_a_folder(quick, same_recipe)
