import csv
from pathlib import Path

import pytest

from benchmarks.peers import REPOSITORY
from pillars import load_settings, read_scores
from pillars.plugins import installed_sources
from tests.helpers import QUIET, SMALL_NETWORK, TINY, finish, start

EXPERIMENTS = [c.name for c in installed_sources()[0].choices() if c.group == "experiment"]


@pytest.mark.slow
def test_with_no_arguments_it_learns_the_simulated_streets():
    printed = finish(start(launcher=[REPOSITORY / "train.py"]))
    (folder,) = Path("outputs").iterdir()
    scores = read_scores(folder)
    assert scores["mAP"] >= 0.6 and scores["frames"] >= 50 and scores["simulated"]
    assert "SIMULATED" in printed
    for pattern in (
        "config.yaml",
        "checkpoints/best.ckpt",
        "checkpoints/last.ckpt",
        "pictures/*.png",
        "tensorboard/*/events*",
    ):
        assert list(folder.glob(pattern)), pattern
    with (folder / "csv/version_0/metrics.csv").open() as file:
        assert {"loss/box", "lr", "frames_per_second", "data_wait", "val/mAP"} <= set(
            next(csv.reader(file))
        )


@pytest.mark.slow
@pytest.mark.parametrize("head", ["anchor", "center"])
def test_one_frame_is_learned_by_heart_and_survives_reloading(run, head):
    same_frame = [
        "dataset.train_scenes=1",
        "dataset.val_split=train",
        "augmentation=none",
        f"head={head}",
        *QUIET,
    ]
    run(
        "train",
        *same_frame,
        "batch_size=1",
        "trainer.max_epochs=60",
        "trainer.check_val_every_n_epoch=100",
        "save_every_steps=1000",
        "output=run",
    )
    run("evaluate", *same_frame, "checkpoint=run/checkpoints/best.ckpt", "output=again")
    assert read_scores("again") == read_scores("run") and read_scores("run")["mAP"] > 0.9


@pytest.mark.parametrize("dataset", ["kitti", "nuscenes", "waymo"])
@pytest.mark.parametrize("head", ["anchor", "center"])
def test_any_dataset_goes_with_either_head(request, run, dataset, head):
    root = request.getfixturevalue(dataset)
    coarse = ["dataset.grid.range=[-25.6,-12.8,-3,25.6,12.8,3]", "dataset.grid.pillar_size=0.8"]
    printed = run(
        "train",
        f"dataset={dataset}",
        f"head={head}",
        f"dataset.root={root}",
        *SMALL_NETWORK,
        *QUIET,
        *coarse,
        "batch_size=2",
        "trainer.max_steps=2",
        "output=run",
    )
    headline = {"kitti": "Car/3d/moderate/R40", "nuscenes": "NDS", "waymo": "Vehicle/L2/APH"}[
        dataset
    ]
    assert headline in read_scores("run") and "SIMULATED" in printed


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_every_recipe_builds_and_names_its_published_score(name):
    settings = load_settings(f"experiment={name}")
    assert settings.blueprint().build().task.class_names
    text = (REPOSITORY / f"conf/experiment/{name}.yaml").read_text()
    unscored = name.endswith("_small") or "has no published score" in text
    assert unscored or ("Source:" in text and "Published" in text)


def test_the_papers_networks():
    car, small = (load_settings(f"experiment=paper_{name}") for name in ("car", "ped_cyclist"))
    assert list(car.augmentation) == [
        "paste",
        "jitter",
        "flip",
        "rotate",
        "scale",
        "translate",
        "shuffle",
    ]
    assert car.batch_size == 2 and len(car.blueprint().build().encoder.feature_names) == 9
    task = small.task()
    assert (task.grid.width, task.grid.height, task.class_names) == (
        296,
        248,
        ("Cyclist", "Pedestrian"),
    )


def test_no_run_overwrites_another(refused, tiny_run):
    before = (tiny_run / "config.yaml").read_bytes()
    assert f"resume={tiny_run}" in refused("train", *TINY, "seed=1", f"output={tiny_run}")
    assert (tiny_run / "config.yaml").read_bytes() == before
