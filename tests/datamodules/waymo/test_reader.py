from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks.peers import ask
from pillars import Detections, InputError, read_scores
from pillars.datamodules.augmentation.database import points_of_objects
from pillars.datamodules.waymo.parquet import ParquetSegment
from pillars.geometry import points_in_boxes
from pillars.io.waymo import messages
from pillars.io.waymo.objects import read_objects
from pillars.io.waymo.records import read_records, write_record
from tests.helpers import QUIET, SMALL_NETWORK, assert_same_boxes, copy_of, reader_of


def test_points_equal_frame_utils_to_a_millimetre(kits, waymo):
    reader = reader_of("waymo", waymo, "val")
    expected = ask("kits", "waymo_frames", path=str(reader.segments[0].path))
    assert len(expected) == 3
    for index, theirs in enumerate(expected):
        ours = reader.frame(index)
        assert ours.id == theirs["id"]
        np.testing.assert_allclose(ours.points, theirs["points"], atol=1e-3, rtol=0)
        assert_same_boxes(ours.objects.boxes, theirs["boxes"], 1e-5)


@pytest.mark.parametrize(
    "settings",
    [
        [],
        ["dataset.sweeps=2", "dataset.val_interval=2"],
        ["dataset.lidars=[top]", "dataset.returns=1"],
        ["dataset.keep_no_label_zones=false"],
    ],
)
def test_both_formats_give_the_same_frames(waymo, waymo_v2, settings):
    v1, v2 = (reader_of("waymo", root, "val", *settings) for root in (waymo, waymo_v2))
    assert v1.ids == v2.ids
    for a, b in zip(map(v1.frame, range(len(v1))), map(v2.frame, range(len(v2))), strict=True):
        np.testing.assert_equal([a.points, vars(a.objects)], [b.points, vars(b.objects)])
    assert (len(v1.points(1)) == len(reader_of("waymo", waymo, "val").points(1))) == (not settings)


def test_in_merged_frames_an_objects_points_trail_along_its_velocity(waymo):
    frame = reader_of("waymo", waymo, "val", "dataset.sweeps=3").frame(2)
    np.testing.assert_allclose(np.unique(frame.points[:, 5]), [0, 0.1, 0.2], atol=1e-6)
    old = frame.points[(frame.points[:, 5] > 0.15) & (frame.points[:, 2] > 0.2)]
    moving = frame.objects.take(np.hypot(*frame.objects.velocity.T) > 2)
    followed, mistaken = (
        points_of_objects(old, replace(moving, velocity=s * moving.velocity), True).sum()
        for s in (1, -1)
    )
    assert followed > points_in_boxes(old, moving.boxes).sum() > mistaken


@pytest.mark.parametrize("version", ["waymo", "waymo_v2"])
def test_detections_in_a_no_label_zone_are_flagged(request, version):
    reader = reader_of("waymo", request.getfixturevalue(version), "val")
    boxes = np.array([[x, 0, 0, 8, 16, 4, 0] for x in (-22, 22)], np.float32)
    found = Detections(boxes, np.ones(2), np.zeros(2, int), ("Vehicle",))
    assert reader.benchmarks()["waymo"](reader).result(0, found).unlabelled.tolist() == [
        True,
        False,
    ]


@pytest.mark.parametrize(("version", "pattern"), [("waymo", "*.tfrecord"), ("waymo_v2", "lidar/*")])
def test_a_truncated_file_is_named(request, refused, version, pattern):
    path = next(copy_of(request.getfixturevalue(version)).glob(f"validation/{pattern}"))
    path.write_bytes(path.read_bytes()[:-5000])
    assert f"{path} is truncated" in refused("prepare", "dataset=waymo", "dataset.root=copy")


def test_an_interrupted_build_loses_only_its_segment(run, waymo_v2, monkeypatch):
    decode, last = (
        ParquetSegment._decode,
        max(path.stem for path in waymo_v2.glob("validation/lidar/*")),
    )

    def fail_on_the_last(segment, *arguments):
        decode(segment, *arguments)
        if segment.name == last:
            raise InputError("interrupted")

    with monkeypatch.context() as patch, pytest.raises(InputError, match="interrupted"):
        patch.setattr(ParquetSegment, "_decode", fail_on_the_last)
        reader_of("waymo", waymo_v2, "val", "cache=cache")
    printed = run("prepare", "dataset=waymo", f"dataset.root={waymo_v2}", "cache=cache")
    assert "Decoding 3 frames of 1 segments: about" in printed


def test_missing_components_are_counted(refused, waymo_v2):
    next(copy_of(waymo_v2).glob("validation/lidar_pose/*")).unlink()
    assert "1 of the 2 segments" in refused("prepare", "dataset=waymo", "dataset.root=copy")
    assert len(reader_of("waymo", "copy", "val", "dataset.skip_missing=true")) == 3


def test_results_the_official_scorer_and_the_submission(run, refused, kits, waymo):
    place = ["experiment=waymo_small", f"dataset.root={waymo}", *QUIET]
    run("train", *place, *SMALL_NETWORK, "trainer.max_epochs=1", "dataset.sweeps=2", "output=run")
    evaluate = ["evaluate", *place, "checkpoint=run/checkpoints/best.ckpt"]
    run(*evaluate, "output=val")
    run(
        "evaluate",
        *place,
        "results=val/results.bin",
        "scorer=official",
        f"scorer.python={kits}",
        "output=official",
    )
    assert read_scores("val") == read_scores("run")
    assert read_scores("val") == pytest.approx(
        {key: read_scores("official")[key] for key in read_scores("val")}, abs=1e-5
    )

    submit = [*evaluate, "split=test", "dataset.submission.account_name=entrant@example.com"]
    assert "needs every frame" in refused(*submit, "dataset.val_interval=2")
    run(*submit, "output=test")
    (shard,) = ask("kits", "waymo_submission", path=str(Path("test/submission.tar.gz").absolute()))
    assert (shard["task"], shard["sensorType"], shard["numberPastFramesExcludeCurrent"]) == (
        "DETECTION_3D",
        "LIDAR_ALL",
        1,
    )
    assert shard["accountName"] == "entrant@example.com"
    assert (
        len(shard["inferenceResults"]["objects"])
        == sum(map(len, read_objects(Path("test/results.bin")).values()))
        > 0
    )


def test_the_points_of_labels_with_no_count_are_counted(waymo):
    root = copy_of(waymo)
    for path in root.glob("validation/*.tfrecord"):
        frames = [messages.Frame.FromString(payload) for _, payload in read_records(path)]
        with path.open("wb") as file:
            for frame in frames:
                for label in frame.laser_labels:
                    label.ClearField("num_lidar_points_in_box")
                write_record(file, frame.SerializeToString())
    stated, counted = (reader_of("waymo", folder, "val").segments[0] for folder in (waymo, root))
    assert stated.labels(1)["points"].any()
    assert np.array_equal(counted.labels(1)["points"], stated.labels(1)["points"])
