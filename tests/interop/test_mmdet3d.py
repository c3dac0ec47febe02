import json
from pathlib import Path

import pytest
import torch

from benchmarks.importing import ARCHITECTURES, before_and_after, differences, real_cloud
from benchmarks.peers import MMDET3D_WEIGHTS
from pillars import read_scores
from pillars.checkpoint import Checkpoint
from pillars.interop.foreign import import_checkpoint
from tests.helpers import QUIET, assert_same_boxes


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
    assert {key: read_scores("kitti")[key] for key in expected} == pytest.approx(
        expected, abs=0.005
    )

    run(*common, "metric=lidar", "adapt=false", "output=lidar")
    ours = json.loads(Path("lidar/boxes.json").read_text())
    theirs = json.loads((data / "weights/expected-boxes.json").read_text())
    assert ours.keys() == theirs.keys() and len(ours) == 50
    for frame, found in ours.items():
        rows = sorted(theirs[frame], key=lambda row: -row["score"])
        assert [row["label"] for row in found] == [row["label"] for row in rows]
        assert_same_boxes(
            *([[*row["box"], row["score"]] for row in side] for side in (found, rows)), 1e-3
        )


def _shrunk(prefix, neck, head):
    """Changes that make a shipped network narrow and shallow."""
    parts = {
        "backbone": {"out_channels": [8, 8, 8], "layer_nums": [0, 1, 0]},
        "neck": {"in_channels": [8, 8, 8], "out_channels": neck},
        "bbox_head": head,
    }
    return {
        f"model.{prefix}{part}.{key}": value
        for part, values in parts.items()
        for key, value in values.items()
    }


def test_each_architecture_gives_mmdetection3ds_boxes(data, mmdet3d):
    kitti, _, dynamic, nuscenes, pyramid, waymo, _, center, circle = ARCHITECTURES
    wide, narrow = ({"in_channels": n, "feat_channels": n} for n in (24, 8))
    tasks = {"in_channels": 24, "share_conv_channel": 8, "separate_head.head_conv": 8}
    few = {"model.test_cfg.pts.nms_pre": 200}
    custom = {
        "model.voxel_encoder.feat_channels": [32, 64],
        "model.voxel_encoder.legacy": False,
        "model.voxel_encoder.with_distance": True,
        "model.backbone.norm_cfg": {"type": "BN", "eps": 0.1},
        "model.bbox_head.anchor_generator.type": "Anchor3DRangeGenerator",
        "model.test_cfg.use_rotate_nms": False,
    }
    bounds = {"model.pts_bbox_head.bbox_coder.post_center_range": [-9, -20, -1, 30, 20, 1]}
    changes = {
        kitti: _shrunk("", [8] * 3, wide) | custom,
        dynamic: _shrunk("", [8] * 3, wide),
        nuscenes: _shrunk("pts_", [8] * 3, wide) | few,
        pyramid: _shrunk("pts_", 8, narrow) | few,
        waymo: _shrunk("pts_", [8] * 3, wide) | few,
        center: _shrunk("pts_", [8] * 3, tasks),
        circle: _shrunk("pts_", [8] * 3, tasks) | bounds,
    }
    jobs = [(name, changes[name], real_cloud(ARCHITECTURES[name])[:9000]) for name in changes]
    for name, (found, theirs) in zip(changes, before_and_after(jobs, Path.cwd()), strict=True):
        assert len(found) == len(theirs["boxes"]) > 10, name
        assert differences(found, theirs).max() < 1e-3, name
    assert _points_of("2.pth") == (["x", "y", "z", "lag"], 11, 0)
    assert _points_of("5.pth") == (["x", "y", "z", "intensity", "lag"], 10, 1)
    waymo = import_checkpoint(Path("4.pth"), None, Path()).blueprint.task
    assert waymo.class_names == ("Vehicle", "Pedestrian", "Cyclist")
    assert waymo.points.fields == ["x", "y", "z", "intensity", "elongation"]


def _points_of(name):
    points = import_checkpoint(Path(name), None, Path()).blueprint.task.points
    return points.fields, points.sweeps, points.ego_radius


@pytest.fixture
def released(data):
    return torch.load(MMDET3D_WEIGHTS, weights_only=True)


def test_the_stored_config_is_never_executed(run, refused, data, released):
    config = released["meta"]["config"]
    released["meta"]["config"] = f"import os\nos.mkdir('ran')\nx = os.mkdir('ran')\n{config}"
    torch.save(released, "sly.pth")
    run("import", "checkpoint=sly.pth", "output=sly.ckpt")
    assert not Path("ran").exists()
    assert "never overwritten" in refused("import", "checkpoint=sly.pth", "output=sly.ckpt")
    assert "pillars import" in refused(
        "predict", "checkpoint=sly.pth", f"input={data / 'formats/organized.pcd'}"
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-8"])
def test_a_config_file_stands_in_for_the_stored_one(run, refused, released, encoding):
    Path("my config.py").write_text(released["meta"]["config"], encoding, newline="\r\n")
    torch.save({f"module.{k}": v for k, v in released["state_dict"].items()}, "bare.pth")
    assert "config=FILE" in refused("import", "checkpoint=bare.pth")
    run("import", "checkpoint=bare.pth", "config=my config.py", "output=bare.ckpt")
    blueprint = Checkpoint.load("bare.ckpt").blueprint
    assert blueprint.task.class_names == ("Pedestrian", "Cyclist", "Car")
    assert blueprint.head.arguments["nms"]["candidates"] == 4096


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("PillarFeatureNet", "HardSimpleVFE", "model.voxel_encoder.type='HardSimpleVFE'"),
        ("with_distance=False", "mode='avg'", "model.voxel_encoder.mode='avg'"),
        ("with_distance=False", "attention=True", "model.voxel_encoder.attention=True"),
        ("feat_channels=[64]", "feat_channels=[2**6]", "feat_channels is computed"),
        ("feat_channels=[64]", "feat_channels=[32]", "pfn_layers.0.linear.weight gives the shape"),
        ("layer_nums=[3, 5, 5]", "layer_nums=[3, 6, 5]", "no tensor backbone.blocks.1.18.weight"),
        ("layer_nums=[3, 5, 5]", "layer_nums=[3, 4, 5]", "no use for its tensor backbone.blocks.1"),
        ("[3.9, 1.6, 1.56]", "[1.6, 3.9, 1.56]", "before the box convention"),
        ("dataset_type =", "model.update(x=1)\ndataset_type =", "model is computed"),
        ("dataset_type =", "_base_ = 'other.py'\ndataset_type =", "_base_"),
        ("dataset_type =", "dataset type =", "SyntaxError"),
    ],
)
def test_what_cannot_be_imported_is_refused_by_name(refused, released, old, new, named):
    released["meta"]["config"] = released["meta"]["config"].replace(old, new)
    torch.save(released, "other.pth")
    assert named in refused("import", "checkpoint=other.pth", "output=other.ckpt")
    assert not Path("other.ckpt").exists()
