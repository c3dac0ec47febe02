import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from benchmarks.agreement import box_errors
from pillars import Detector, InputError, read_scores
from pillars.checkpoint import Checkpoint
from pillars.inference import engine
from pillars.inference.engine import Engine
from pillars.sparse import matrix
from tests.helpers import batch_of, cloud, fitted_network, reader_of

GROUPED = ["head.grouped=true", "head.channels=32", "backbone.output_stride=2"]


@pytest.fixture(autouse=True)
def _any_precision(monkeypatch):
    """Where the CPU lacks the instructions, the same arithmetic is done slowly."""

    def in_floats(integers, scales, bias, relu, output):
        weight = integers.float()

        def multiply(rows):
            sums = (rows.float() @ weight.T) * scales + bias
            sums = sums.relu() if relu else sums
            return (sums.round().clamp(0, 255) if output == torch.uint8 else sums).to(output)

        return multiply

    def by_way_of_fp32(rows, weight, bias=None):
        wide = [None if part is None else part.float() for part in (rows, weight, bias)]
        with torch.autocast("cpu", enabled=False):
            return F.linear(*wide).to(rows.dtype)

    if not matrix.has_int8():
        monkeypatch.setattr(matrix, "_integer_matrix", in_floats)
    if not matrix.has_bf16():
        monkeypatch.setattr(matrix, "F", SimpleNamespace(linear=by_way_of_fp32, relu=F.relu))
    for name in ("has_bf16", "has_int8"):
        monkeypatch.setattr(engine, name, lambda: True)


def _plain(network, clouds):
    network.skips_ground, batch = False, batch_of(*clouds)
    slots = network.eval().detect(batch.points, batch.point_frames, len(batch))
    return slots.detections(network.task.class_names)


@pytest.fixture(scope="module")
def real(data, imported):
    reader = reader_of("kitti", data / "kitti", "val")
    clouds = [reader.points(index) for index in range(0, 50, 6)]
    network = Checkpoint.load(imported).network().requires_grad_(False)
    return clouds, [_plain(network, [points])[0] for points in clouds]


@pytest.mark.parametrize("choices", [[], GROUPED, ["head=center", "encoder.channels=[16,32]"]])
def test_fp32_gives_the_plain_network_s_boxes(choices):
    network, clouds = fitted_network(*choices)
    batch = batch_of(*clouds, clouds[0][:0])
    found = Engine(network)(batch.points, batch.point_frames, len(batch))
    errors = box_errors(_plain(network, clouds), found[:-1], least_score=0)
    assert len(errors) > 10 and errors.max() < 1e-3


@pytest.mark.parametrize("precision", ["bf16", "int8"])
@pytest.mark.parametrize("choices", [GROUPED, ["head=center"]])
def test_lower_precisions_stay_close_with_any_head(choices, precision):
    network, clouds = fitted_network(*choices)
    plain, detector = (
        _plain(network, clouds),
        Detector(network, precision=precision, calibration=clouds, adapt=False),
    )
    assert np.median(box_errors(plain, detector(clouds), least_score=0)) < 0.2
    assert detector(clouds[0][:0]).boxes.shape[1:] == (7,)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("precision", "within", "share"), [("fp32", 1e-3, 1), ("bf16", 0.2, 0.97), ("int8", 0.3, 0.93)]
)
def test_the_imported_model_keeps_its_boxes(imported, real, precision, within, share):
    clouds, plain = real
    errors = box_errors(plain, Detector.load(imported, precision=precision)(clouds))
    assert len(errors) > 50 and (errors <= within).mean() >= share


@pytest.mark.slow
def test_int8_keeps_the_imported_models_car_ap(run, data, imported):
    kitti = ["dataset=kitti", f"dataset.root={data / 'kitti'}", "report=false", "callbacks=none"]
    run("evaluate", *kitti, f"checkpoint={imported}", "precision=int8", "output=out")
    assert read_scores("out")["Car/bev/moderate/R40"] >= 95.63 - 1


def test_predict_calibrates_on_its_input(run, data, imported):
    scan = data / "kitti/training/velodyne/000008.bin"
    for precision in ("fp32", "int8"):
        run(
            "predict",
            f"checkpoint={imported}",
            f"input={scan}",
            f"precision={precision}",
            f"output={precision}",
        )
    exact, rounded = (
        json.loads(Path(p, "boxes.json").read_text())["000008"][0] for p in ("fp32", "int8")
    )
    assert exact != rounded and rounded["score"] == pytest.approx(exact["score"], abs=0.05)


def test_threads_share_a_detector(imported, real):
    clouds, plain = real
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(Detector.load(imported), clouds * 2))
    assert box_errors(plain * 2, found).max() < 1e-3


@pytest.mark.slow
def test_several_cores_give_the_same_boxes_as_one():
    network, clouds = fitted_network()
    detector = Detector(network)
    alone = detector(clouds)
    torch.set_num_threads(2)
    try:
        assert box_errors(alone, detector(clouds), least_score=0).max() < 1e-4
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(1)


@pytest.mark.slow
def test_a_precision_that_the_cpu_lacks_is_announced(tiny_run, monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    script = f"""
from pillars import Detector
for precision in "bf16", "fp16", "int8":
    path = {str(tiny_run / "checkpoints/best.ckpt")!r}
    print(Detector.load(path, precision=precision).precision)"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["fp32"] * 3 and done.stderr.count("would be no faster") >= 3


def test_calibration_needs_points_in_range(tiny_run):
    path = tiny_run / "checkpoints/best.ckpt"
    with pytest.raises(InputError, match="no cloud has a point"):
        Detector.load(path, precision="int8", calibration=[cloud(9) + 500], adapt=False)
