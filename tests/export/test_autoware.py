from pathlib import Path

import numpy as np
import pytest
import yaml

from pillars import Detector
from pillars.export.autoware_node import Node
from pillars.export.autoware_parameters import _upper_edge
from tests.export.test_portable import SHIFTED
from tests.helpers import assert_same_boxes, fitted_checkpoint

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

EXPORT = ["export", "checkpoint=model.ckpt", "input=scan.npy", "target=autoware", "output=out"]
WITH_ALL = [
    "dataset.fields=[x,y,z,intensity,lag]",
    "+dataset.scaling.intensity=0.5",
    "dataset.velocity=true",
]


@pytest.mark.slow
@pytest.mark.parametrize(("more", "width"), [([], 9), (WITH_ALL, 11)])
def test_by_the_nodes_rules_the_files_give_the_same_boxes(run, more, width):
    cloud = fitted_checkpoint("experiment=autoware", SHIFTED, "encoder.cap_rule=first", *more)
    printed = run(*EXPORT, "score_threshold=0.2")
    parameters = yaml.safe_load(Path("out/ml_package.param.yaml").read_text())["/**"][
        "ros__parameters"
    ]
    assert parameters["model_params"]["class_names"] == ["CAR", "PEDESTRIAN", "BICYCLE"]
    assert parameters["model_params"]["yaw_norm_thresholds"] == [0, 0, 0]
    common = yaml.safe_load(Path("out/centerpoint_common.param.yaml").read_text())["/**"]
    assert common["ros__parameters"]["densification_params"]["num_past_frames"] == 0
    assert "common_param_path:=" in printed
    paths = [f"out/{parameters[f'{part}_onnx_path']}" for part in ("encoder", "head")]
    for model in map(onnx.load, paths):
        assert model.opset_import[0].version == 17
        assert not [node for node in model.graph.node if node.op_type.startswith("Scatter")]
    encoder, head = map(onnxruntime.InferenceSession, paths)
    assert [encoder.get_inputs()[0].shape[1:], encoder.get_outputs()[0].shape[1:]] == [
        [32, width],
        [1, 32],
    ]
    assert [output.shape[1] for output in head.get_outputs()] == [3, 2, 1, 3, 2, 2]

    detector = Detector.load("model.ckpt")
    columns = dict(zip(detector.task.points.fields, cloud.T, strict=True))
    columns["z"] = columns["z"] + np.float32(1.73)  # the node's frame stands on the ground
    boxes, scores, *_ = Node(parameters, encoder, head)(columns)
    assert_same_boxes(boxes[[scores.argmax()]], detector(cloud).moved([0, 0, 1.73]).boxes[0], 2e-3)


def test_the_node_counts_every_cell():
    for low, size, cells in [(-76.8, 0.32, 480), (0, 0.16, 432), (-51.2, 0.2, 512), (-2.7, 4.1, 1)]:
        high = _upper_edge(low, size, cells)
        assert int((np.float32(high) - np.float32(low)) / np.float32(size)) == cells
        assert high == pytest.approx(low + size * cells, abs=1e-4)


def test_a_model_that_the_node_cannot_run_is_refused(refused):
    fitted_checkpoint(SHIFTED, "head=center")
    message = refused(*EXPORT)
    assert (
        "32 padded slots" in message and "one class group" in message and not Path("out").exists()
    )
