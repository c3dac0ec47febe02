import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

from benchmarks.peers import ask
from pillars import Detections, read_points, read_scores
from pillars.geometry import points_in_boxes
from pillars.geometry.poses import transform
from pillars.io.nuscenes import CATEGORIES, global_boxes
from pillars.metrics import NuScenesMetric
from pillars.metrics.evaluation import Evaluation
from tests.helpers import (
    QUIET,
    SMALL_NETWORK,
    assert_same_boxes,
    copy_of,
    fitted_checkpoint,
    reader_of,
)

REAL_SCENES = ["scene-0523", "scene-0916"]


def test_every_real_box_holds_its_stated_points(data):
    reader, boxes_seen = (
        reader_of("nuscenes", data / "nuscenes", REAL_SCENES, "dataset.sweeps=1"),
        0,
    )
    for index in range(len(reader)):
        keyframe, rows = reader.keyframe(index), reader.annotations(index)
        # In the world, where the boxes are upright; the LiDAR is slightly tilted.
        points = transform(
            read_points(reader.root / keyframe["file"].decode())[:, :3], keyframe["pose"]
        )
        boxes = global_boxes(rows["translation"], rows["size"], rows["rotation"])
        assert points_in_boxes(points, boxes).sum(1).tolist() == rows["lidar_points"].tolist()
        boxes_seen += len(rows)
    assert boxes_seen == 5049


@pytest.mark.parametrize("real", [False, True])
def test_sweeps_boxes_and_velocities_equal_the_devkits(request, kits, nuscenes, real):
    root = request.getfixturevalue("data") / "nuscenes" if real else nuscenes
    sweeps = 1 if real else 10
    reader = reader_of(
        "nuscenes", root, REAL_SCENES if real else "trainval", f"dataset.sweeps={sweeps}"
    )
    expected = ask(
        "kits",
        "nuscenes_frames",
        root=str(root),
        version=reader.version,
        tokens=reader.ids,
        sweeps=sweeps,
    )
    for index, theirs in enumerate(expected):
        ours = reader.frame(index)
        np.testing.assert_allclose(ours.points, theirs["points"], atol=1e-4)
        assert_same_boxes(ours.objects.boxes, theirs["boxes"], 1e-4)
        np.testing.assert_allclose(ours.objects.velocity, theirs["velocity"], atol=1e-4)


def test_a_scene_starts_without_history_and_lags_are_exact(nuscenes):
    reader = reader_of("nuscenes", nuscenes, "val")
    assert np.unique(reader.points(3)[:, 4]).tolist() == [0]
    assert np.array_equal(
        np.unique(reader.points(4)[:, 4]), (np.arange(10) / 20).astype(np.float32)
    )


def test_labels_as_detections_come_back_through_the_global_frame(nuscenes):
    reader = reader_of("nuscenes", nuscenes, "val")
    evaluation = Evaluation(reader, NuScenesMetric())
    for index in range(len(reader)):
        objects = reader.objects(index)
        objects = objects.take(objects.labels >= 0)
        names = reader.split.task.class_names
        evaluation.add(
            index,
            Detections(
                objects.boxes, np.ones(len(objects)), objects.labels, names, objects.velocity
            ),
        )
    scores = evaluation.finish()
    assert scores["car/AP"] == pytest.approx(1)
    assert [
        scores[f"car/{error}"] for error in ("ATE", "ASE", "AOE", "AVE", "AAE")
    ] == pytest.approx([0] * 5, abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("head", ["anchor", "center"])
def test_both_heads_train_on_real_keyframes(run, refused, data, head):
    common = [
        "train",
        "experiment=nuscenes_small",
        f"head={head}",
        f"dataset.root={data / 'nuscenes'}",
        *SMALL_NETWORK,
        *QUIET,
    ]
    assert "dataset.train_split=[scene-0523]" in refused(*common)
    assert "(dataset.sweeps=1)" in refused(*common, "dataset.train_split=scene-0523")
    printed = run(
        *common, "dataset.train_split=scene-0523", "dataset.sweeps=1", "trainer.max_epochs=2"
    )
    first, last = (
        float(line.split()[3].rstrip(","))
        for line in printed.splitlines()
        if line.startswith("Epoch")
    )
    assert last < first and "SUBSET" in printed


def test_the_devkit_accepts_results_from_a_model_without_velocity(
    run, refused, kits, nuscenes, tiny_run
):
    common = ["evaluate", "dataset=nuscenes", f"dataset.root={nuscenes}", *QUIET]
    run(*common, f"checkpoint={tiny_run / 'checkpoints/best.ckpt'}", "output=val")
    path = Path("val/results.json").absolute()
    theirs = ask(
        "kits",
        "nuscenes_official",
        root=str(nuscenes),
        version="v1.0-mini",
        results=str(path),
        split="mini_val",
        output=str(path.parent),
    )
    assert read_scores("val")["NDS"] == pytest.approx(theirs["NDS"], abs=1e-6)

    content = json.loads(path.read_text())
    content["results"].popitem()
    path.write_text(json.dumps(content))
    assert "lacks 1 of the split's 6 frames" in refused(*common, f"results={path}")


def test_a_partial_download_is_named_and_can_be_scored_but_not_submitted(
    run, refused, nuscenes, tiny_run
):
    root = copy_of(nuscenes)
    common = [
        "evaluate",
        "dataset=nuscenes",
        "dataset.root=copy",
        f"checkpoint={tiny_run / 'checkpoints/best.ckpt'}",
        *QUIET,
    ]
    run(*common, "split=test", "output=test")
    assert len(json.loads(Path("test/results.json").read_text())["results"]) == 3
    assert "needs every frame" in refused(*common, "split=test", "trainer.limit_val_batches=1")

    (root / reader_of("nuscenes", root, "val").keyframe(0)["file"].decode()).unlink()
    assert (
        "1 of the 6 point files" in (message := refused(*common)) and "skip_missing=true" in message
    )
    run(*common, "dataset.skip_missing=true", "output=rest")
    assert (read_scores("rest")["frames"], read_scores("rest")["subset"]) == (3, True)

    table = root / "v1.0-mini/sample.json"
    table.write_bytes(table.read_bytes()[:-20])
    assert "sample.json is not a whole table in nuScenes' format" in refused(*common)


def test_lyfts_tables_are_read(nuscenes):
    def change(table, **changes):
        path = root / f"train_data/{table}.json"
        rows = json.loads(path.read_text())
        path.write_text(json.dumps([r | {k: f(r[k]) for k, f in changes.items()} for r in rows]))

    root, scene = copy_of(nuscenes), ["scene-0061"]
    shutil.rmtree(root / "v1.0-test")
    (root / "v1.0-mini").rename(root / "train_data")
    plain = {category: name for name, group in CATEGORIES.items() for category in group}
    change("category", name=lambda name: plain.get(name, name))
    change("sample_annotation", num_lidar_pts=lambda _: -1, num_radar_pts=lambda _: 0)
    for table in ("sample", "sample_data"):
        change(table, timestamp=lambda stamp: stamp + 0.25)
    ours, lyft = (reader_of("nuscenes", folder, scene) for folder in (nuscenes, root))
    known = ours.objects(1).labels >= 0
    assert known.any() and np.array_equal(ours.points(1), lyft.points(1))
    np.testing.assert_equal(vars(lyft.objects(1).take(known)), vars(ours.objects(1).take(known)))


def test_the_submission_is_a_zip_of_at_most_ten_past_sweeps(run, refused, nuscenes):
    fitted_checkpoint("dataset.fields=[x,y,z,intensity,lag]")
    common = ["evaluate", "dataset=nuscenes", f"dataset.root={nuscenes}", "checkpoint=model.ckpt"]
    assert "10 past sweeps" in refused(*common, "split=test", "dataset.sweeps=12")
    run(*common, "split=test", "dataset.sweeps=11", "output=out")
    with zipfile.ZipFile("out/submission.zip") as archive:
        assert archive.read("results.json") == Path("out/results.json").read_bytes()
