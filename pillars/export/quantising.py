"""An exported graph in int8, by ONNX Runtime's quantiser."""

import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx
from onnx import ModelProto, NodeProto
from onnxruntime.quantization import MinMaxCalibrater, QDQQuantizer, QuantType

from pillars.errors import InputError
from pillars.export.tracing import quiet

_GATHERING = ("Reshape", "Gather", "Concat")


def quantised(
    model: ModelProto, weights: Collection[str], clouds: Iterable[np.ndarray]
) -> ModelProto:
    """With the products by the named `weights` in int8, in ranges that span the `clouds`."""
    if not (nodes := _layer_nodes(model, weights)):
        raise InputError("precision=int8 needs a backbone that skips empty ground.")
    inputs = ({"points": cloud} for cloud in clouds)
    with tempfile.TemporaryDirectory() as folder, quiet():
        onnx.save(model := onnx.shape_inference.infer_shapes(model), Path(folder, "model.onnx"))
        calibrator = _Calibrator(Path(folder, "model.onnx"), None, f"{folder}/watched.onnx")
        calibrator.wanted = {name for node in nodes for name in (*node.input, *node.output)}
        calibrator.augment_graph()
        calibrator.create_inference_session()
        calibrator.collect_data(SimpleNamespace(get_next=lambda: next(inputs, None)))
        quantiser = QDQQuantizer(
            model,
            per_channel=True,
            reduce_range=True,  # without VNNI, sums of two 8-bit products saturate
            weight_qType=QuantType.QInt8,
            activation_qType=QuantType.QUInt8,
            tensors_range=calibrator.compute_data(),
            nodes_to_quantize=[node.name for node in nodes],
            nodes_to_exclude=[],
            op_types_to_quantize=["Gemm", *_GATHERING],
            # The next layer rounds its own input, and the head takes floats.
            extra_options={"OpTypesToExcludeOutputQuantization": ["Gemm"]},
        )
        return quantiser.quantize_model()


class _Calibrator(MinMaxCalibrater):
    """It watches only the `wanted` tensors. Others hold NaN, which has no range."""

    wanted: set[str]

    def select_tensors_to_calibrate(self, model: ModelProto) -> tuple[set[str], Any]:
        names, values = super().select_tensors_to_calibrate(model)
        return names & self.wanted, values


def _layer_nodes(model: ModelProto, weights: Collection[str]) -> list[NodeProto]:
    """Each product, and the gathering before it. Coordinates must stay as they are."""
    nodes = model.graph.node
    makers = {node.output[0]: node for node in nodes}
    chosen = [node for node in nodes if node.op_type == "Gemm" and node.input[1] in weights]
    for node in list(chosen):
        for kind in _GATHERING:
            if (node := makers[node.input[0]]).op_type != kind:
                break
            chosen.append(node)
    return chosen
