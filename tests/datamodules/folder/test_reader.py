from pathlib import Path

import numpy as np
import pytest
import yaml

from benchmarks.own_data import rewrite_kitti
from pillars import Batch, Detector, InputError, load_settings, read_points, read_scores
from pillars.checkpoint import Checkpoint
from pillars.sensor.profile import with_sensor_stats
from pillars.training.transfer import adapt_to_sensor, transfer_weights
from tests.helpers import QUIET, assert_same_boxes, copy_of, reader_of


def derived(root, *overrides):
    settings = load_settings("dataset=folder", f"dataset.root={root}", *overrides)
    settings.derive()
    return settings


def rewrite(root, points=lambda points: points, boxes=lambda boxes: boxes):
    """Changes every cloud and label of a simulated folder; the clouds become .npy files."""
    for file in list(root.glob("points/*.pcd")):
        np.save(file.with_suffix(".npy"), points(read_points(file)))
        file.unlink()
    for file in root.glob("labels/*.csv"):
        header, *rows = (line.split(",") for line in file.read_text().splitlines())
        changed = boxes(np.array([row[1:] for row in rows], float))
        rows = [[row[0], *map(str, box)] for row, box in zip(rows, changed, strict=True)]
        file.write_text("\n".join(map(",".join, [header, *rows])))
    return root


def test_the_root_is_all_that_it_takes(run, folder):
    data = ["dataset=folder", f"dataset.root={folder}"]
    printed = run(
        "train", *data, *QUIET, "trainer.max_steps=2", "dataset.facts.Car.paste=1", "output=run"
    )
    saved = yaml.safe_load(Path("run/config.yaml").read_text())["dataset"]
    assert "Derived from the training split" in printed and saved["facts"]["Car"]["paste"] == 1
    assert saved["facts"]["Car"]["size"] == pytest.approx([3.9, 1.6, 1.56], rel=0.15)
    assert saved["scaling"]["intensity"] == pytest.approx(1 / 255, rel=1e-3)
    run("evaluate", *data, "checkpoint=run/checkpoints/best.ckpt", "output=again")
    assert read_scores("again") == read_scores("run")
    run("predict", "checkpoint=run/checkpoints/best.ckpt", f"input={folder}", "output=boxes")


def test_labelled_as_empty_differs_from_not_labelled(folder):
    root = copy_of(folder)
    (root / "labels/000001.csv").write_text("")
    (root / "labels/000002.csv").unlink()
    reader = reader_of("folder", root, "train")
    assert reader.ids == ["000000", "000001", "000003", "000004", "000005"]
    assert len(reader.objects(1)) == 0


def test_without_lists_neighbouring_frames_stay_together(folder):
    root = copy_of(folder)
    for name in ("train", "val", "test"):
        (root / f"{name}.txt").unlink()
    assert reader_of("folder", root, "val").ids == ["000007", "000008"]


def test_a_bin_files_layout_is_never_guessed_and_a_ring_is_no_lag(folder):
    root = copy_of(folder)
    for file in list(root.glob("points/*.pcd")):
        points = read_points(file)
        np.insert(points, 4, 31, 1).tofile(file.with_suffix(".bin"))
        file.unlink()
    with pytest.raises(InputError, match=r"never guessed.*dataset\.columns"):
        derived(root)
    task = derived(root, "dataset.columns=[x,y,z,intensity,ring]").task()
    assert list(task.points.fields) == ["x", "y", "z", "intensity"]


def test_a_radars_fields_reach_the_network_when_named(folder):
    root = rewrite(
        copy_of(folder), lambda p: np.rec.fromarrays([*p.T, -p[:, 0]], names="x,y,z,RCS,doppler")
    )
    assert list(derived(root).task().points.fields) == ["x", "y", "z"]
    points = reader_of("folder", root, "val", "dataset.fields=[x,y,z,doppler,rcs]").points(0)
    assert np.array_equal(points[:, 3], -points[:, 0])


def test_map_coordinates_lose_nothing(folder):
    shift = np.array([500_000.25, 5_400_000.5, 300])
    root = rewrite(
        copy_of(folder), lambda p: p + np.pad(shift, (0, 1)), lambda b: b + np.pad(shift, (0, 4))
    )
    here, there = (
        reader_of("folder", r, "val", "dataset.region=[]").frame(0) for r in (folder, root)
    )
    moved = there.points[0, :3] - here.points[0, :3]
    assert np.abs(there.points[:, :3] - moved - here.points[:, :3]).max() < 1e-4
    assert_same_boxes(there.objects.boxes - np.pad(moved, (0, 4)), here.objects.boxes, 1e-4)


@pytest.mark.parametrize(("y", "limit"), [(32, 3.14), (16, 0.79)])
def test_only_a_square_around_the_sensor_gets_whole_turns(folder, y, limit):
    settings = derived(folder, f"dataset.grid.range=[-32,-{y},-3,32,{y},1]")
    assert settings.augmentation["rotate"]["limit"] == limit
    assert settings.augmentation["paste"]["vary"]["turn"] == 0.6


def test_training_keeps_to_the_labelled_region_and_pastes_on_the_local_ground(folder):
    def on_a_slope(rows):
        rows[:, 2] += 0.08 * rows[:, 0]
        return rows

    root = rewrite(copy_of(folder), on_a_slope, on_a_slope)
    still = [f"augmentation.{step}=null" for step in ("flip", "rotate", "scale", "slope")]
    settings = derived(
        root,
        "dataset.region=[[-15,-30],[30,-30],[30,30],[-15,30]]",
        "adapt=false",  # which would level the slope
        *still,
    )
    data = settings.build_datamodule()
    batch = data.training_batches[draws := next(iter(data.sampler))]
    stored = len(Batch.of([data.training_batches.reader.frame(d.frame) for d in draws]).boxes)
    bottoms = batch.boxes[:, 2] - batch.boxes[:, 5] / 2
    assert len(batch.boxes) > stored and batch.points[:, 0].min() > -18
    assert (bottoms - (0.08 * batch.boxes[:, 0] - 1.73)).abs().max() < 0.3


def test_fine_tuning_sees_another_sensor_as_it_saw_its_own(run, folder):
    frozen = [*QUIET, "trainer.max_steps=1", "dataset=folder", "head.nms.score_threshold=0"]
    run("train", *frozen, f"dataset.root={folder}", "output=first")
    source = Checkpoint.load("first/checkpoints/best.ckpt").network().eval()
    lift = [0, 0, 1.73, 0, 0, 0, 0]
    root = rewrite(copy_of(folder), lambda p: p * [1, 1, 1, 1 / 255] + lift[:4], lambda b: b + lift)
    settings = derived(root, "weights=first/checkpoints/best.ckpt")
    target = settings.blueprint().build().eval()
    theirs = read_points(folder / "points/000000.pcd")
    ours = read_points(root / "points/000000.npy")
    target.task = with_sensor_stats(target.task, [ours])
    assert not transfer_weights(source, target) and adapt_to_sensor(source.task, target)
    before, after = Detector(source, adapt=False)(theirs), Detector(target, adapt=False)(ours)
    assert_same_boxes(after.boxes[:3] - lift, before.boxes[:3], 0.01)


@pytest.mark.slow
@pytest.mark.parametrize("tool", ["labelcloud", "openpcdet", "sustechpoints"])
def test_each_real_folder_trains_as_it_is(run, data, tool):
    run(
        "train",
        "dataset=folder",
        f"dataset.root={data / 'custom' / tool}",
        *QUIET,
        "trainer.max_steps=1",
        "output=run",
    )
    assert read_scores("run")["frames"] == 1


@pytest.mark.slow
def test_the_released_kitti_weights_find_the_cars_of_another_sensor_at_once(run, data, imported):
    rewrite_kitti(data / "kitti", root := Path("data"))
    frozen = [
        "trainer.max_steps=1",
        "batch_size=1",
        "optimizer.lr=0",
        "trainer.limit_val_batches=8",
    ]
    run(
        "train",
        "dataset=folder",
        f"dataset.root={root}",
        f"weights={imported}",
        *QUIET,
        *frozen,
        "output=run",
    )
    assert read_scores("run")["Car/AP"] > 0.7
