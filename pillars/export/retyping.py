"""Fitting a graph's operators and types to TensorRT's published support matrix."""

from typing import Any

import onnx
from onnx import ModelProto, TensorProto, helper, numpy_helper
from onnxscript import ir, optimizer

from pillars.errors import InputError

# Of those in the matrix, the ones that leave shapes fixed and that a detector has a use for.
_OPERATORS = frozenset(
    """Abs Add And ArgMax ArgMin Atan AveragePool BatchNormalization Cast CastLike Ceil Clip Concat
    Constant ConstantOfShape Conv ConvTranspose Cos CumSum DepthToSpace Div Einsum Elu Equal Erf Exp
    Expand Flatten Floor Gather GatherElements GatherND Gemm GlobalAveragePool Greater
    GreaterOrEqual GridSample HardSigmoid HardSwish Identity InstanceNormalization IsInf IsNaN
    LayerNormalization LeakyRelu Less LessOrEqual Log MatMul Max MaxPool Min Mod Mul Neg Not Or Pad
    Pow PRelu Range Reciprocal ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum Relu
    Reshape Resize Round ScatterElements ScatterND Shape Sigmoid Sign Sin Slice Softmax Softplus
    Split Sqrt Squeeze Sub Tanh Tile TopK Transpose Unsqueeze Where Xor""".split()  # noqa: SIM905
)
_FLOATS_ONLY = ("Clip", "CumSum")  # here they count cells, which fp32 does exactly up to 2 ** 24
_DATA_INPUTS = {"CumSum": (0,), "ScatterElements": (0, 2)}  # the others are an axis and indices
_INTEGERS = (TensorProto.INT32, TensorProto.INT64)


def retyped(model: ModelProto, convolutions: int | None) -> ModelProto:
    """With the convolutions and their ReLUs in another type, if one is given."""
    model = onnx.shape_inference.infer_shapes(model, strict_mode=True)
    graph, nodes = model.graph, []
    values = [*graph.input, *graph.value_info, *graph.output]
    types = {value.name: value.type.tensor_type.elem_type for value in values}
    types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
    weights, twins = {tensor.name: tensor for tensor in graph.initializer}, dict[Any, str]()

    def twin(name: str, kind: int) -> str:
        if name and (name, kind) not in twins:
            twins[name, kind] = cast = f"{name}_as_{kind}"
            if name in weights:
                array = numpy_helper.to_array(weights[name]).astype(
                    helper.tensor_dtype_to_np_dtype(kind)
                )
                graph.initializer.append(numpy_helper.from_array(array, cast))
            else:
                nodes.append(helper.make_node("Cast", [name], [cast], to=kind))
        return name and twins[name, kind]

    for node in graph.node:
        output = node.output[0]
        kind: int | None = None
        if node.op_type in _FLOATS_ONLY and types[output] in _INTEGERS:
            kind = TensorProto.FLOAT
        elif node.op_type == "ScatterElements" and types[output] == TensorProto.INT64:
            kind = TensorProto.INT32  # TensorRT reduces int64 in a retry loop; these are all counts
        elif node.op_type.startswith("Conv") or (
            node.op_type == "Relu" and (node.input[0], convolutions) in twins
        ):
            kind = convolutions
        elif node.op_type == "Equal" and types[node.input[0]] == TensorProto.BOOL:
            node.input[:] = [twin(name, TensorProto.INT32) for name in node.input]
        if kind is None:
            nodes.append(node)
            continue
        for place in _DATA_INPUTS.get(node.op_type, range(len(node.input))):
            node.input[place] = twin(node.input[place], kind)
        node.output[0] = twins[output, kind] = f"{output}_as_{kind}"
        nodes += [node, helper.make_node("Cast", [node.output[0]], [output], to=types[output])]
    graph.CopyFrom(
        helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer)
    )
    optimizer.remove_unused_nodes(cleaned := ir.from_proto(model))
    return ir.to_proto(cleaned)


def require_tensorrt_support(model: ModelProto, most_ranked: int) -> None:
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in model.graph.node:
        attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        if node.op_type not in _OPERATORS:
            problem = f"the operator {node.op_type}"
        elif node.op_type == "ScatterND" and attributes.get("reduction", b"none") != b"none":
            problem = "ScatterND with a reduction"
        elif (
            node.op_type == "TopK" and numpy_helper.to_array(constants[node.input[1]]) > most_ranked
        ):
            problem = f"a TopK of over {most_ranked}"
        else:
            continue
        raise InputError(f"This model cannot be exported for TensorRT: it needs {problem}.")
