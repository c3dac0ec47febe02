"""A graph of fixed shapes, within the operators and limits that TensorRT publishes."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntFlag
from typing import Any

import numpy as np
import torch
from onnx import ModelProto, TensorProto
from torch import Tensor, nn

from pillars.errors import InputError, require_count
from pillars.export.checking import Runner
from pillars.export.portable import detected, final_outputs, fitted, output_names
from pillars.export.retyping import require_tensorrt_support, retyped
from pillars.export.tracing import described, session_of, traced
from pillars.heads.selection import Selection
from pillars.network import Network
from pillars.sensor.fit import AS_IT_IS, SensorFit
from pillars.structures import Detections

MOST_RANKED = 3839  # TopK's K must be under 3,840


class Status(IntFlag):
    """What went wrong with a cloud. The output `status` is the sum of these."""

    TOO_MANY_POINTS = 1  # those past the capacity were left out
    TOO_MANY_CANDIDATES = 2  # the weakest were left out
    SUPPRESSION_UNFINISHED = 4  # a class group has no boxes
    SCATTER_DOES_NOT_REDUCE = 8  # as before TensorRT 10; no box can be trusted


def keep_to_candidates(network: Network, most: int, adapt: bool = False) -> None:
    """Suppression in a fixed graph compares every pair, so it has to be given few. With `adapt`,
    a model whose own limits are lower gets that many candidates and boxes."""
    require_count("candidates", most, most=MOST_RANKED)
    head: Any = network.head
    if isinstance(select := getattr(head, "select", None), Selection):
        if adapt:
            select = replace(select, max_boxes=max(select.max_boxes, most))
        if adapt or select.candidates > most:
            head.select = _Fewer(**vars(replace(select, candidates=most)))


def export_tensorrt(
    network: Network,
    capacity: int,
    half: bool,
    fit: SensorFit = AS_IT_IS,
    fields: Sequence[str] | None = None,
) -> tuple[ModelProto, Runner]:
    """For raw clouds of up to `capacity` points. With `half`, only the convolutions are in fp16."""
    network.require_static_shapes("exported")
    require_count("capacity", capacity, least=1000, most=2**22)
    if fit.turns != 1:
        raise InputError(
            "A TensorRT graph cannot turn a forward-looking model all round. Give turns=1 to search"
            " only the model's own range, or use target=onnx."
        )
    fields, names = fields or network.task.points.fields, output_names(network, fit)
    width = len(fields)
    inputs = {"points": torch.zeros(capacity, width), "count": torch.zeros(1, dtype=torch.int32)}
    graph = _Graph(network.with_units(lambda _, unit: unit.folded()), fit, fields)
    model = traced(graph, inputs, [*names, "status"])
    flags = {flag.value: str(flag.name).lower() for flag in Status}
    proto = retyped(
        described(model, network.task, fit, fields, status=flags),
        TensorProto.FLOAT16 if half else None,
    )
    require_tensorrt_support(proto, MOST_RANKED)
    session = session_of(proto)

    def run(cloud: np.ndarray) -> Detections:
        if len(cloud) > capacity:
            raise InputError(f"A cloud has {len(cloud)} points. Raise capacity={capacity}.")
        points = np.ones((capacity, width), np.float32)  # stale rows must not count
        points[: len(cloud)] = cloud
        feed = {"points": points, "count": np.array([len(cloud)], np.int32)}
        *outputs, status = session.run(None, feed)
        if status[0]:
            warnings.warn(
                f"A sample cloud gave the status {Status(int(status[0])).name}.", stacklevel=1
            )
        named = dict(zip(names, outputs, strict=True))
        found = Detections(**named, class_names=network.task.class_names)
        return found.take(found.scores > 0)

    return proto, run


@dataclass(frozen=True)
class _Fewer(Selection):
    """Takes fewer candidates than the model would, and notes when that leaves one out."""

    overflows: list[Tensor] = field(default_factory=list)

    def top(self, logits: Tensor) -> Tensor:
        if torch.compiler.is_compiling():
            passing = (logits.amax(2).sigmoid() > self.score_threshold).sum()
            self.overflows.append(passing > self.candidates)
        return super().top(logits)


class _Graph(nn.Module):
    def __init__(self, network: Network, fit: SensorFit, fields: Sequence[str]) -> None:
        super().__init__()
        self.network, self.fit, self.fields = network, fit, fields

    def forward(self, points: Tensor, count: Tensor) -> list[Tensor]:
        overflows = getattr(getattr(self.network.head, "select", None), "overflows", [])
        used = torch.arange(len(points), dtype=torch.int32) < count
        cloud = torch.where(used[:, None], points, torch.nan)
        slots = detected(
            self.network, fitted(cloud, self.fields, self.fit, self.network.task.points)
        )
        scores = torch.where(slots.filled, slots.scores, 0)[0]
        scores, order = scores.topk(min(len(scores), MOST_RANKED))
        boxes, labels = slots.boxes[0][order], slots.labels[0][order].int()
        outputs = final_outputs(boxes, scores, labels, self.fit)
        twice = (count * 0 + 1).float().expand(2)
        summed = torch.zeros(1).scatter_add(0, torch.zeros(2).long(), twice)
        crowded = torch.stack([slots.filled.sum() > MOST_RANKED, *overflows])
        faults = {
            Status.TOO_MANY_POINTS: count > len(points),
            Status.TOO_MANY_CANDIDATES: crowded.any(),
            Status.SUPPRESSION_UNFINISHED: slots.scores.isnan().any(),
            Status.SCATTER_DOES_NOT_REDUCE: summed < 2,
        }
        overflows.clear()
        status = sum((fault.int() * flag.value for flag, fault in faults.items()), count * 0)
        return [*outputs, status]
