"""An exported graph in int8, by ONNX Runtime's quantiser."""

import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
from onnx import ModelProto
from onnxruntime.quantization import QuantType, quantize_static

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
        onnx.save(model, path := Path(folder, "model.onnx"))
        quantize_static(
            path,
            path,
            SimpleNamespace(get_next=lambda: next(inputs, None)),
            op_types_to_quantize=["Gemm", *_GATHERING],
            nodes_to_quantize=nodes,
            activation_type=QuantType.QUInt8,
            per_channel=True,
            reduce_range=True,  # without VNNI, sums of two 8-bit products saturate
            # The next layer rounds its own input, and the head takes floats.
            extra_options={"OpTypesToExcludeOutputQuantization": ["Gemm"]},
        )
        return onnx.load(path)


def _layer_nodes(model: ModelProto, weights: Collection[str]) -> list[str]:
    """Each product, and the gathering before it. Coordinates must stay as they are."""
    nodes = model.graph.node
    makers = {node.output[0]: node for node in nodes}
    chosen = [node for node in nodes if node.op_type == "Gemm" and node.input[1] in weights]
    for node in list(chosen):
        for kind in _GATHERING:
            if (node := makers[node.input[0]]).op_type != kind:
                break
            chosen.append(node)
    return [node.name for node in chosen]
