"""From a module to an ONNX model, and from a model to a session that runs it."""

import json
import logging
import traceback
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr
from dataclasses import asdict
from io import StringIO
from typing import Any

import onnxruntime
import torch
from onnx import ModelProto
from onnxscript import ir
from torch import Tensor, nn

from pillars.cpu.jit import exported_graph
from pillars.errors import InputError
from pillars.network import STAGES, Network
from pillars.sensor.fit import AS_IT_IS, SensorFit
from pillars.task import LAG, Task

OPSET = 18  # the first whose scatter can take a maximum
_IR_VERSION = 8  # the one that goes with it; older runtimes refuse a newer number


def traced(
    module: nn.Module,
    inputs: Mapping[str, Tensor],
    outputs: Sequence[str],
    rows: str | None = None,
    opset: int = OPSET,
    ragged: bool = False,
) -> ir.Model:
    """`rows` names the first axis of the only input, if it may have any length. With `ragged`,
    sizes may depend on values."""
    shapes = None if rows is None else [{0: torch.export.Dim.DYNAMIC}]
    with torch.no_grad(), exported_graph(ragged), quiet(), _blaming_a_stage(module):
        program = torch.export.export(module.eval(), (*inputs.values(),), dynamic_shapes=shapes)
        names: dict[str, Any] = {"input_names": list(inputs), "output_names": list(outputs)}
        exported = torch.onnx.export(program, opset_version=opset, verbose=False, **names)
    assert exported is not None
    model = exported.model
    if rows is not None:
        name_rows(model.graph.inputs, rows)
    for node in ir.traversal.RecursiveGraphIterator(model.graph):
        node.metadata_props.clear()  # stack traces, with this computer's paths
    model.graph.metadata_props.clear()
    model.ir_version = _IR_VERSION
    return model


def name_rows(values: Sequence[Any], name: str) -> None:
    for value in values:
        value.shape = ir.Shape([name, *value.shape[1:]])


def described(
    model: ir.Model, task: Task, fit: SensorFit = AS_IT_IS, fields: Sequence[str] = (), **more: Any
) -> ModelProto:
    """With all that a program needs to feed it and to read its boxes, each entry as JSON."""
    form = task.points
    facts = {
        "fields": list(fields or form.fields),
        "sensor": fit.to_plain(),
        "classes": task.class_names,
        "grid": asdict(task.grid),
        "file": {"columns": list(form.columns or form.sensor_fields), "dtype": form.dtype},
        "training_data": {"ground_z": form.ground, "intensity_top": form.intensity_top},
        "conventions": {
            "points": "unscaled, from the sensor that `sensor` fits; NaN rows are ignored",
            "boxes": "x, y, z of the centre, length, width, height, yaw, by falling score",
            "yaw": "radians, counter-clockwise from +x",
            "velocity": "along x and y, per second",
            "rotations": "quaternions w, x, y, z from each box's axes to the cloud's",
        },
    }
    if LAG in form.fields:
        facts["sweeps"] = {
            "count": form.sweeps,
            "ego_radius": form.ego_radius,
            LAG: "age in seconds",
        }
    model.metadata_props.update({key: json.dumps(value) for key, value in (facts | more).items()})
    return ir.to_proto(model)


def session_of(model: ModelProto) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
    try:
        return onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
    except Exception as error:  # its errors share no other base
        raise InputError(f"ONNX Runtime cannot load the exported graph: {error}") from None


@contextmanager
def quiet() -> Iterator[None]:
    """The exporter logs much that users can do nothing about, and prints graphs when it fails."""
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(StringIO()):
            yield
    finally:
        logging.disable(logging.NOTSET)


@contextmanager
def _blaming_a_stage(module: nn.Module) -> Iterator[None]:
    networks = [part for part in module.modules() if isinstance(part, Network)]
    stages = {id(getattr(network, name)): name for network in networks for name in STAGES}
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # tracing a plugin's code can fail in any way
        part, cause = "This model", error.__cause__ or error
        for frame, _ in traceback.walk_tb(error.__traceback__):
            if id(owner := frame.f_locals.get("self")) in stages:
                part = f"The {stages[id(owner)]}, {type(owner).__name__},"
        reason = str(cause).strip().partition("\n")[0][:300]
        raise InputError(f"{part} cannot be exported: {reason}") from error
