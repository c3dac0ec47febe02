"""One graph from any number of points to final boxes, in standard operators."""

import numpy as np
import torch
import torch.nn.functional as F
from onnx import ModelProto
from torch import Tensor, nn

from pillars.cpu.jit import ragged_graph
from pillars.export.checking import Runner
from pillars.export.tracing import described, name_rows, session_of, traced
from pillars.export.units import for_the_cpu
from pillars.network import Network
from pillars.structures import BoxSlots, Detections

OUTPUTS = ("boxes", "scores", "labels", "velocity")


def export_portable(network: Network) -> tuple[ModelProto, Runner]:
    """-> the model, and a function that runs it in ONNX Runtime."""
    network.require_static_shapes("exported")
    points = torch.zeros(1000, len(network.task.points.fields))
    with ragged_graph():
        model = traced(
            _Graph(network.with_units(for_the_cpu)), {"points": points}, output_names(network), "N"
        )
    name_rows(model.graph.outputs, "M")
    proto = described(model, network.task)
    session = session_of(proto)

    def run(cloud: np.ndarray) -> Detections:
        boxes, scores, labels, *velocity = session.run(None, {"points": cloud})
        return Detections(boxes, scores, labels, network.task.class_names, *velocity)

    return proto, run


def output_names(network: Network) -> list[str]:
    nothing = torch.zeros(0, len(network.task.points.fields))
    with torch.no_grad():
        has_velocity = network.eval().detect(nothing, nothing[:, 0].long(), 1).boxes.shape[2] > 7
    return list(OUTPUTS[: 3 + has_velocity])


def ranked(network: Network, points: Tensor, most: int = 2**31) -> tuple[BoxSlots, list[Tensor]]:
    """One cloud -> its slots, and the outputs by falling score, which is 0 past the last box."""
    slots = network.detect(points, points.new_zeros(points.shape[0], dtype=torch.long), 1)
    scores, order = torch.where(slots.filled, slots.scores, 0)[0].topk(
        min(slots.scores.shape[1], most)
    )
    boxes = slots.boxes[0][order]
    velocity = [boxes[:, 7:]] if boxes.shape[1] > 7 else []
    return slots, [boxes[:, :7], scores, slots.labels[0][order], *velocity]


class _Graph(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, points: Tensor) -> list[Tensor]:
        # One row that is left out, so that no runtime meets an empty cloud.
        _, outputs = ranked(self.network, F.pad(points, (0, 0, 0, 1), value=torch.nan))
        rows = (outputs[1] > 0).nonzero()[:, 0]
        return [output.index_select(0, rows) for output in outputs]
