import numpy as np
import pytest

from pillars import InputError
from pillars.export.retyping import require_tensorrt_support
from pillars.export.tensorrt import Status
from tests.export.test_portable import EXPORT, SHIFTED
from tests.helpers import fitted_checkpoint

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

# From onnx-tensorrt's operator support matrix.
FLOATS_ONLY = {"Clip", "CumSum", "Floor", "Pow", "IsInf", "Sqrt", "Exp", "Gemm", "MatMul"}
TAKE_BOOL = {"And", "Or", "Xor", "Not", "Cast", "Concat", "Expand", "Gather", "GatherND", "Where"}
TAKE_BOOL |= {"GatherElements", "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze"}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:A sample cloud")
@pytest.mark.parametrize(
    "model",
    [
        [
            "encoder.max_points=5",
            "encoder.max_pillars=400",
            "encoder.cap_rule=first",
            "head.nms.vote=true",
        ],
        ["head=center", "head.grouped=false"],
    ],
)
def test_it_keeps_to_the_published_limits_and_reports_overflows(run, model):
    cloud = fitted_checkpoint(SHIFTED, "head.nms.candidates=4096", *model)[:6000]
    run(*EXPORT, "target=tensorrt", "capacity=16000", "candidates=64")
    graph = onnx.shape_inference.infer_shapes(onnx.load("out/model.onnx"), data_prop=True).graph
    values = {v.name: v.type.tensor_type for v in [*graph.input, *graph.value_info, *graph.output]}
    assert all(d.HasField("dim_value") for value in values.values() for d in value.shape.dim)
    types = {name: value.elem_type for name, value in values.items()}
    types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
    for node in graph.node:
        kind = types[node.input[0]] if node.input else None
        assert kind != onnx.TensorProto.DOUBLE and not node.domain
        assert kind != onnx.TensorProto.INT64 or node.op_type != "ScatterElements"
        assert kind != onnx.TensorProto.BOOL or node.op_type in TAKE_BOOL, node.op_type
        assert kind == onnx.TensorProto.FLOAT or node.op_type not in FLOATS_ONLY, node.op_type
        assert (kind == onnx.TensorProto.FLOAT16) == node.op_type.startswith(
            "Conv"
        ) or node.op_type in (
            "Relu",
            "Cast",
        )

    session, points = onnxruntime.InferenceSession("out/model.onnx"), np.resize(cloud, (16000, 4))
    for count, expected in [(16000, 0), (16001, Status.TOO_MANY_POINTS)]:
        (status,) = session.run(["status"], {"points": points, "count": np.int32([count])})
        assert status.tolist() == [expected + Status.TOO_MANY_CANDIDATES]


@pytest.mark.parametrize(
    ("node", "named"),
    [
        (onnx.helper.make_node("NonZero", ["x"], ["y"]), "NonZero"),
        (onnx.helper.make_node("TopK", ["x", "k"], ["y", "z"]), "TopK"),
        (onnx.helper.make_node("ScatterND", ["x", "k", "x"], ["y"], reduction="max"), "reduction"),
    ],
)
def test_what_it_cannot_run_is_refused(node, named):
    k = onnx.helper.make_tensor("k", onnx.TensorProto.INT64, [1], [3840])
    with pytest.raises(InputError, match=named):
        require_tensorrt_support(
            onnx.helper.make_model(onnx.helper.make_graph([node], "", [], [], [k])), 3839
        )
