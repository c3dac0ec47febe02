import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from benchmarks.agreement import box_errors
from benchmarks.peers import REPOSITORY
from benchmarks.remounting import remounted
from pillars import Detections, Detector, SensorFit, read_points
from pillars.export import portable
from pillars.heads import AnchorHead
from tests.helpers import FEW_CANDIDATES, QUIET, assert_same_boxes, fitted_checkpoint, reader_of

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

SHIFTED = "dataset.grid.range=[-5.12,-2.56,-3,15.36,7.68,1]"
MODELS = {
    "one class, five fields, capped": [
        "dataset.classes=[Car]",
        "dataset.fields=[x,y,z,intensity,elongation]",
        "+dataset.scaling.intensity=tanh",
        "encoder.channels=[16,16]",
        "encoder.max_points=3",
        "encoder.max_pillars=300",
        "encoder.padded_slots=true",
    ],
    "mv3d, center": ["encoder=mv3d", "head=center", "head.grouped=false", "dataset.velocity=true"],
    "complex_yolo, circle": ["encoder=complex_yolo", "head.nms.kind=circle"],
    "pixor, pillar": ["encoder=pixor", "head=pillar", "head.nms.kind=aligned"],
    "voting": ["head.nms.vote=true", "head.grouped=true", "dataset.velocity=true"],
    "voxelnet": ["encoder=voxelnet"],
    "multiview": ["encoder=multiview"],
}
EXPORT = ["export", "checkpoint=model.ckpt", "input=scan.npy", "output=out/model.onnx"]


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_one_file_gives_the_detectors_boxes(run, name):
    shallow = [] if name.startswith("one class") else ["backbone.layers=[2,1,1]"]  # traced sooner
    cloud = fitted_checkpoint(SHIFTED, *shallow, *MODELS[name])
    run(*EXPORT, f"skip_ground={name != 'multiview'}")
    assert [path.name for path in Path("out").iterdir()] == ["model.onnx"]
    onnx.checker.check_model(model := onnx.load("out/model.onnx"), full_check=True)
    assert [opset.domain for opset in model.opset_import] == [""]
    assert str(REPOSITORY).encode() not in model.SerializeToString()

    cloud = cloud[::2].copy()
    cloud[:9, 0], cloud[9:20, 3] = np.nan, np.inf
    session, expected = (
        onnxruntime.InferenceSession("out/model.onnx"),
        Detector.load("model.ckpt")(cloud),
    )
    boxes, scores, labels, *velocity = session.run(None, {"points": cloud})
    assert len(boxes) >= 3 and labels.tolist() == expected.labels.tolist()
    assert_same_boxes(boxes, expected.boxes, 2e-3)
    np.testing.assert_allclose(scores, expected.scores, atol=1e-4)
    np.testing.assert_allclose(
        velocity, [] if expected.velocity is None else [expected.velocity], atol=2e-3
    )
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"])[0] == "Car"


@pytest.mark.slow
def test_the_released_weights_give_mmdet3ds_boxes_with_no_torch(run, data, imported):
    scan = data / "kitti/training/velodyne/000008.bin"
    run("export", f"checkpoint={imported}", f"input={scan}", "output=m.onnx", "reference=r.npz")
    session, reader = (
        onnxruntime.InferenceSession("m.onnx"),
        reader_of("kitti", data / "kitti", "val"),
    )
    saved = json.loads((data / "weights/expected-boxes.json").read_text())
    names, detector = ("Pedestrian", "Cyclist", "Car"), Detector.load(imported)
    for index in range(2, 50, 6):
        rows = saved[reader.ids[index]]
        columns = [[row["box"], row["score"], names.index(row["label"])] for row in rows]
        expected = Detections(*map(np.array, zip(*columns, strict=True)), names)
        found = Detections(*session.run(None, {"points": reader.points(index)}), names)
        assert box_errors([expected], [found], 0).max() < 2e-3
        assert len(found) == len(detector(reader.points(index)))  # it drops no confident box

    def example(file):
        script = "import runpy, sys; sys.modules['torch'] = None;"
        script += "runpy.run_path(sys.argv.pop(1), None, '__main__')"
        command = [
            sys.executable,
            "-c",
            script,
            REPOSITORY / "examples/run_onnx.py",
            "m.onnx",
            file,
        ]
        return subprocess.run(command, capture_output=True, text=True)

    assert example(scan).stdout.startswith("Car") and example("r.npz").returncode == 0
    spoilt = {k: v + 0.01 * k.endswith("boxes") for k, v in np.load("r.npz").items() if k[0] == "0"}
    np.savez("spoilt.npz", **spoilt)
    assert "differ" in example("spoilt.npz").stderr


@pytest.mark.slow
def test_the_file_takes_a_tilted_sensors_raw_scan(run, refused, data, imported):
    scan = read_points(data / "kitti/training/velodyne/000001.bin")
    raw, _ = remounted(scan, scan[:0, :3], pitch=12, shift=(0, 0, -3), scale=100, intensity=255)
    np.save("raw.npy", raw)
    settings = ["export", f"checkpoint={imported}", "input=raw.npy", "turns=2"]
    run(*settings, "output=m.onnx")
    expected = Detector.load(imported, fit=SensorFit(turns=2))(raw)
    outputs = onnxruntime.InferenceSession("m.onnx").run(None, {"points": raw})
    boxes, scores, _, rotations = outputs
    assert (boxes[:, 0] < -500).any() and scores.max() > 0.7
    assert_same_boxes(boxes, expected.boxes, 0.2)  # centimetres
    np.testing.assert_allclose(rotations, expected.rotations, atol=1e-3)
    assert "turns=1" in refused(*settings, "target=tensorrt")
    assert "Autoware" in refused(*settings, "target=autoware")


def test_a_mismatch_leaves_no_file(refused, monkeypatch):
    fitted_checkpoint(SHIFTED)

    def shifted(network, *_):
        return onnx.ModelProto(), lambda cloud: Detector(network)(cloud).moved([0.01, 0, 0])

    monkeypatch.setattr(portable, "export_portable", shifted)
    assert "differ by more than 0.002" in refused(*EXPORT, "reference=out/r.npz")
    assert not Path("out").exists()


def test_what_cannot_be_exported_is_named(refused, monkeypatch):
    fitted_checkpoint(SHIFTED, "encoder=second")
    assert "its encoder, SecondEncoder" in refused(*EXPORT)
    fitted_checkpoint(SHIFTED)
    forward = AnchorHead.forward

    def branching(self, maps):
        return None if torch.compiler.is_compiling() and maps[0].sum() < 0 else forward(self, maps)

    monkeypatch.setattr(AnchorHead, "forward", branching)
    assert "The head, AnchorHead, cannot be exported" in refused(*EXPORT)


def test_no_file_is_overwritten(refused):
    Path("model.onnx").write_text("mine")
    assert "never overwritten" in refused("export", "checkpoint=any", "output=model.onnx")


def test_a_check_that_sees_no_box_fails(refused, monkeypatch):
    fitted_checkpoint(SHIFTED)
    monkeypatch.setattr(portable, "export_portable", lambda n, *_: (onnx.ModelProto(), Detector(n)))
    assert "finds no box" in refused(*EXPORT, "score_threshold=1") and not Path("out").exists()


@pytest.mark.slow
def test_the_example_runs_a_model_that_was_trained_on_pcd_files(run, folder):
    data = ["dataset=folder", f"dataset.root={folder}", "trainer.max_steps=1"]
    run("train", *data, *QUIET, *FEW_CANDIDATES, "output=run")
    scan = folder / "points/000000.pcd"
    run("export", "checkpoint=run/checkpoints/best.ckpt", f"input={scan}", "output=m.onnx")
    read_points(scan).tofile("scan.bin")
    command = [sys.executable, REPOSITORY / "examples/run_onnx.py", "m.onnx"]
    first, second = (subprocess.check_output([*command, file]) for file in (scan, "scan.bin"))
    assert first and first == second


@pytest.mark.slow
def test_an_int8_file_keeps_most_of_the_released_weights_boxes(run, refused, data, imported):
    Path("scans").mkdir()
    train, val = (reader_of("kitti", data / "kitti", split) for split in ("train", "val"))
    for index in range(4, 108, 26):
        train.points(index).tofile(f"scans/{index}.bin")
    settings = ["export", f"checkpoint={imported}", "input=scans", "precision=int8"]
    assert "In int8" in run(*settings, "output=m.onnx")
    bytewise = [t for t in onnx.load("m.onnx").graph.initializer if t.data_type == t.INT8]
    assert sum(len(tensor.dims) == 2 for tensor in bytewise) == 19  # every convolution's weight
    session = onnxruntime.InferenceSession("m.onnx")
    clouds = [val.points(index) for index in range(2, 50, 6)]
    expected = Detector.load(imported)(clouds)
    found = [Detections(*session.run(None, {"points": cloud}), ()) for cloud in clouds]
    errors = box_errors(expected, found)
    assert len(errors) > 50 and (errors <= 0.3).mean() > 0.85 and np.median(errors) > 1e-3
    assert "reference=" in refused(*settings, "reference=r.npz")


def test_onnx_runtime_starts_with_its_telemetry_off():
    script = "import os, sys, pillars.runs.export; assert 'onnxruntime' not in sys.modules;"
    script += "print(os.environ['ORT_DISABLE_TELEMETRY'])"
    plain = {key: value for key, value in os.environ.items() if not key.startswith("ORT_")}
    assert subprocess.check_output([sys.executable, "-c", script], env=plain).strip() == b"1"
