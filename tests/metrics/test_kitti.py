import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from pillars import read_scores
from pillars.io.kitti import KittiObjects
from pillars.metrics import KittiMetric


@pytest.mark.slow
@pytest.mark.parametrize(
    ("results", "expected", "frames"),
    [
        ("mmdet3d", "mmdet3d", None),
        ("perturbed", "perturbed", None),
        ("perturbed", "perturbed-first-40-frames", 40),
    ],
)
def test_all_72_figures_equal_the_official_evaluators(run, kitti_labels, results, expected, frames):
    ids = (kitti_labels / "ImageSets/val.txt").read_text().split()[:frames]
    split = f"split={ids}" if frames else "split=val"
    run(
        "evaluate",
        "dataset=kitti",
        f"dataset.root={kitti_labels}",
        split,
        f"results={kitti_labels / 'results' / results}",
        "output=out",
    )
    official, ours = (
        json.loads((kitti_labels / f"expected/{expected}.json").read_text()),
        read_scores("out"),
    )
    assert len(official) == 72
    assert {key: ours[key] for key in official} == pytest.approx(official, abs=1e-3)
    assert ("subset" in ours) == bool(frames)


def car():
    Path("car.txt").write_text("Car 0 0 0.1 100 100 200 200 1.5 1.6 3.9 1 1.6 20 0.3\n")
    return KittiObjects.read(Path("car.txt"))


@pytest.mark.parametrize(("frames", "expected"), [(1, 0), (2, 2.5), (3, 5), (41, 100), (995, 100)])
def test_labels_as_detections_follow_the_official_recall_grid(frames, expected):
    metric, truth = KittiMetric(), car()
    for frame in range(frames):
        metric.update(truth, replace(truth, scores=np.array([frame / 1000])))
    assert metric.compute()["Car/3d/moderate/R40"] == pytest.approx(expected)
    assert any(note.startswith("Car has") for note in metric.notes) == (frames < 41)


def test_labels_without_image_boxes_are_explained():
    metric, truth = KittiMetric(), replace(car(), image_boxes=np.zeros((1, 4)))
    metric.update(truth, truth)
    assert metric.compute()["Car/3d/moderate/R40"] == 0
    assert "metric=lidar" in metric.notes[0]


@pytest.mark.parametrize("labels", [0, 1])
def test_no_detections_score_zero(labels):
    metric = KittiMetric()
    metric.update(car().take(slice(labels)), car().take(slice(0)))
    assert set(metric.compute().values()) == {0, 1}  # and one frame
