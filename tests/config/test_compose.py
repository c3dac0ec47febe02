from pathlib import Path

import pytest

from pillars import read_scores
from tests.helpers import QUIET, SMALL_NETWORK, TINY, copy_of


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("trainer.max_epoch=1", "Did you mean max_epochs?"),
        ("bach_size=2", "Did you mean batch_size?"),
        ("+bach_size=2", "Did you mean batch_size?"),
        ("head.nms.iuo=1", "Did you mean head.nms.iou?"),
        ("+head.velocty=true", "Did you mean velocity?"),
        ("+head.nms.iuo=1", "iuo"),
        ("head=centre", "Did you mean center?"),
        ("dataset.classes=[Bus]", "has no class Bus"),
        ("dataset.root=data", "dataset=kitti"),
        ("dataset=waymo", "pillars simulate format=waymo"),
        ("dataset=nuscenes", "pillars simulate format=nuscenes"),
        ("dataset=kitti", "pillars simulate format=kitti"),
        ("dataset.grid.range=[0,-20,-3,40,20,1]", "multiple of 4"),
        ("dataset.val_split=[1020_7625]", "read as a number"),
        ("batch_size=many", "batch_size"),
        ("batch_size=0", "batch_size"),
        ("trainer.max_epochs=many", "trainer.max_epochs"),
        ("trainer.accumulate_grad_batches=2", "follows from batch_size"),
        ("head=anchor,center", "add -m"),
        ("metric=kitti", "metric=lidar"),
        ("monitor=map", "Did you mean mAP?"),
        ("weights=nowhere.ckpt", "nowhere.ckpt is not a file"),
        ("+head=center", "Leave out the +"),
        ("oops", "key=value"),
    ],
)
def test_a_bad_setting_gets_one_message_with_the_remedy(refused, setting, message):
    assert message in refused("train", setting, *QUIET, "logger=none")
    assert not list(Path().glob("outputs/*"))


@pytest.mark.parametrize("name", ["mes données (1)", "a=b, c", "it's [x]", "007", "back\\slash"])
def test_paths_work_as_the_shell_passes_them(run, kitti, name):
    copy_of(kitti, name)
    run(
        "train",
        "experiment=kitti_small",
        f"dataset.root={name}",
        f"output={name} run",
        f"cache={name} cache",
        "trainer.max_epochs=1",
        *SMALL_NETWORK,
        *QUIET,
    )
    assert "Resuming" in run("train", f"resume={name} run")
    assert read_scores(f"{name} run")["frames"] == 3


def test_the_quick_recipe_trains_for_as_long_as_it_is_told(run, kitti):
    printed = run(
        "train", "experiment=kitti_quick", f"dataset.root={kitti}", "trainer.max_epochs=2", *QUIET
    )
    assert "6 steps" in printed and printed.count("Mean/3d/moderate/R40") == 1


def local(file, text):
    path = Path("mine") / file
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("experiment/mine.yaml", "seed: 1", "# @package _global_"),
        ("experiment/mine.yaml", "# @package _global_\nsead: 1", "Did you mean seed?"),
        (
            "experiment/mine.yaml",
            "# @package _global_\nbackbone: {layer: [1]}",
            "Did you mean layers?",
        ),
        ("experiment/mine.yaml", "# @package _global_\nseed: [1", "mine.yaml"),
        ("head/center.yaml", "{}", "has the name of another choice"),
    ],
)
def test_a_local_file_that_would_silently_do_nothing_is_refused(refused, file, text, message):
    local(file, text)
    assert message in refused("train", "--config-dir", "mine", "experiment=mine")


def test_a_local_class_needs_no_packaging_but_its_checkpoint_needs_trust(run, refused):
    local("head/own.yaml", "defaults: [anchor, _self_]\n_target_: own_heads.Own")
    local("own_heads.py", "from pillars.heads import AnchorHead\nclass Own(AnchorHead): ...")
    assert any(
        "head=own" in line and "mine" in line for line in run("list", "-cd", "mine").splitlines()
    )
    run("train", "--config-dir", "mine", "head=own", *TINY, "output=run")
    evaluate = ["evaluate", "checkpoint=run/checkpoints/best.ckpt", "dataset.val_scenes=5", *QUIET]
    assert "trust=own_heads.Own" in refused(*evaluate)
    run(*evaluate, "trust=own_heads.Own", "config_dir=mine", "output=again")
    assert read_scores("again") == read_scores("run")
