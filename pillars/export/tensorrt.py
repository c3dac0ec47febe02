"""A graph of fixed shapes, within the operators and limits that TensorRT publishes."""

import warnings
from dataclasses import dataclass, field, replace
from enum import IntFlag
from typing import Any

import numpy as np
import torch
from onnx import ModelProto, TensorProto
from torch import Tensor, nn

from pillars.errors import InputError, require_count
from pillars.export.checking import Runner
from pillars.export.portable import output_names, ranked
from pillars.export.retyping import require_tensorrt_support, retyped
from pillars.export.tracing import described, session_of, traced
from pillars.heads.selection import Selection
from pillars.network import Network
from pillars.structures import Detections

MOST_RANKED = 3839  # TopK's K must be under 3,840


class Status(IntFlag):
    """What went wrong with a cloud. The output `status` is the sum of these."""

    TOO_MANY_POINTS = 1  # those past the capacity were left out
    TOO_MANY_CANDIDATES = 2  # the weakest were left out
    SUPPRESSION_UNFINISHED = 4  # a class group has no boxes
    SCATTER_DOES_NOT_REDUCE = 8  # as before TensorRT 10; no box can be trusted


def keep_to_candidates(network: Network, most: int) -> None:
    """Suppression in a fixed graph compares every pair, so it has to be given few."""
    require_count("candidates", most, most=MOST_RANKED)
    head: Any = network.head
    if isinstance(select := getattr(head, "select", None), Selection) and select.candidates > most:
        head.select = _Fewer(**vars(replace(select, candidates=most)))


def export_tensorrt(network: Network, capacity: int, half: bool) -> tuple[ModelProto, Runner]:
    """For clouds of up to `capacity` points. With `half`, only the convolutions are in fp16."""
    network.require_static_shapes("exported")
    require_count("capacity", capacity, least=1000, most=2**22)
    width = len(network.task.points.fields)
    inputs = {"points": torch.zeros(capacity, width), "count": torch.zeros(1, dtype=torch.int32)}
    graph = _Graph(network.with_units(lambda _, unit: unit.folded()))
    model = traced(graph, inputs, [*output_names(network), "status"])
    flags = {flag.value: str(flag.name).lower() for flag in Status}
    proto = retyped(
        described(model, network.task, status=flags), TensorProto.FLOAT16 if half else None
    )
    require_tensorrt_support(proto, MOST_RANKED)
    session = session_of(proto)

    def run(cloud: np.ndarray) -> Detections:
        if len(cloud) > capacity:
            raise InputError(f"A cloud has {len(cloud)} points. Raise capacity={capacity}.")
        points = np.ones((capacity, width), np.float32)  # stale rows must not count
        points[: len(cloud)] = cloud
        feed = {"points": points, "count": np.array([len(cloud)], np.int32)}
        boxes, scores, labels, *velocity, status = session.run(None, feed)
        if status[0]:
            warnings.warn(
                f"A sample cloud gave the status {Status(int(status[0])).name}.", stacklevel=1
            )
        found = Detections(boxes, scores, labels, network.task.class_names, *velocity)
        return found.take(scores > 0)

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
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, points: Tensor, count: Tensor) -> list[Tensor]:
        overflows = getattr(getattr(self.network.head, "select", None), "overflows", [])
        used = torch.arange(len(points), dtype=torch.int32) < count
        slots, outputs = ranked(
            self.network, torch.where(used[:, None], points, torch.nan), MOST_RANKED
        )
        outputs[2] = outputs[2].int()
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
