import json
from pathlib import Path

import pytest
import torch

from benchmarks.peers import MMDET3D_WEIGHTS, ask
from pillars import Detector, read_points
from tests.helpers import QUIET, assert_same_boxes, scores_in


def test_the_released_checkpoint_gives_its_boxes_and_its_score(run, data, imported):
    common = [
        "evaluate",
        "dataset=kitti",
        f"dataset.root={data / 'kitti'}",
        f"checkpoint={imported}",
        *QUIET,
    ]
    run(*common, "output=kitti")
    expected = json.loads((data / "weights/expected-car-ap.json").read_text())
    expected = {key: value for key, value in expected.items() if "/3d/" in key or "/bev/" in key}
    assert {key: scores_in("kitti")[key] for key in expected} == pytest.approx(expected, abs=0.005)

    run(*common, "metric=lidar", "output=lidar")
    ours = json.loads(Path("lidar/boxes.json").read_text())
    theirs = json.loads((data / "weights/expected-boxes.json").read_text())
    assert ours.keys() == theirs.keys() and len(ours) == 50
    for frame, found in ours.items():
        rows = sorted(theirs[frame], key=lambda row: -row["score"])
        assert [row["label"] for row in found] == [row["label"] for row in rows]
        assert_same_boxes(
            *([[*row["box"], row["score"]] for row in side] for side in (found, rows)), 1e-3
        )


def test_a_checkpoint_that_mmengine_saved(run, data, mmdet3d):
    points = read_points(data / "kitti/training/velodyne/000008.bin")
    theirs = ask(
        "mmdet3d", "save_own_checkpoint", path=str(Path("own.pth").absolute()), points=points
    )
    run("import", "checkpoint=own.pth", "output=own.ckpt")
    found = Detector.load("own.ckpt")(points)
    assert set(found.names) == {"Car"}
    assert_same_boxes(found.boxes, theirs["boxes"][(-theirs["scores"]).argsort()], 1e-3)


def test_the_stored_config_is_never_executed(run, refused, data):
    content = torch.load(MMDET3D_WEIGHTS, weights_only=True)
    config = content["meta"]["config"]
    content["meta"]["config"] = f"import os\nos.mkdir('ran')\nx = os.mkdir('ran')\n{config}"
    torch.save(content, "sly.pth")
    run("import", "checkpoint=sly.pth", "output=sly.ckpt")
    assert not Path("ran").exists()
    assert "never overwritten" in refused("import", "checkpoint=sly.pth", "output=sly.ckpt")

    content["meta"]["config"] = config.replace("PillarFeatureNet", "HardVFE")
    torch.save(content, "other.pth")
    assert "not a PillarFeatureNet" in refused(
        "import", "checkpoint=other.pth", "output=other.ckpt"
    )
    assert "pillars import" in refused(
        "predict", "checkpoint=other.pth", f"input={data / 'formats/organized.pcd'}"
    )
