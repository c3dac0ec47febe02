"""One graph from any number of points to final boxes, in standard operators."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from onnx import ModelProto
from torch import Tensor, nn

from pillars.export.checking import Runner
from pillars.export.quantising import quantised
from pillars.export.tracing import described, name_rows, session_of, traced
from pillars.export.units import GraphUnit, skipping_ground
from pillars.network import Network
from pillars.sensor.fit import AS_IT_IS, SensorFit
from pillars.sensor.turns import Sector, is_repeat, sectors
from pillars.structures import BoxSlots, Detections
from pillars.task import PointFormat

OUTPUTS = ("boxes", "scores", "labels", "velocity", "rotations")


def export_portable(
    network: Network,
    fit: SensorFit = AS_IT_IS,
    fields: Sequence[str] | None = None,
    skip_ground: bool = True,
    calibration: Sequence[np.ndarray] | None = None,
) -> tuple[ModelProto, Runner]:
    """-> the model, and a function that runs it in ONNX Runtime. It takes raw clouds of `fields`:
    by default the model's, or those without the intensity. With such clouds as `calibration`, its
    convolutions are in int8."""
    network.require_static_shapes("exported")
    fields, names = fields or network.task.points.fields, output_names(network, fit)
    if skip_ground:
        converted = skipping_ground(network, tiled=calibration is None)
    else:
        converted = network.with_units(lambda _, unit: unit.folded())
    graph = _Graph(converted, fit, fields)
    model = traced(graph, {"points": torch.zeros(1000, len(fields))}, names, "N", ragged=True)
    name_rows(model.graph.outputs, "M")
    proto = described(model, network.task, fit, fields)
    if calibration is not None:
        units = [name for name, part in graph.named_modules() if isinstance(part, GraphUnit)]
        proto = quantised(proto, [f"{name}.weight" for name in units], calibration)
    session = session_of(proto)

    def run(cloud: np.ndarray) -> Detections:
        outputs = dict(zip(names, session.run(None, {"points": cloud}), strict=True))
        return Detections(**outputs, class_names=network.task.class_names)

    return proto, run


def output_names(network: Network, fit: SensorFit) -> list[str]:
    nothing = torch.zeros(0, len(network.task.points.fields))
    with torch.no_grad():
        has_velocity = network.eval().detect(nothing, nothing[:, 0].long(), 1).boxes.shape[2] > 7
    wanted = {"velocity": has_velocity, "rotations": fit.is_tilted}
    return [name for name in OUTPUTS if wanted.get(name, True)]


def fitted(points: Tensor, fields: Sequence[str], fit: SensorFit, form: PointFormat) -> Tensor:
    """(N, D) raw points of `fields` -> as the model takes them."""
    if list(fields) != list(form.fields):
        columns = dict(zip(fields, points.unbind(1), strict=True))
        points = torch.stack([columns.get(name, 0 * columns["x"]) for name in form.fields], 1)
    return fit.apply(points, form)


def detected(network: Network, points: Tensor) -> BoxSlots:
    return network.detect(points, points.new_zeros(points.shape[0], dtype=torch.long), 1)


def final_outputs(boxes: Tensor, scores: Tensor, labels: Tensor, fit: SensorFit) -> list[Tensor]:
    """(M, 7+) boxes in the model's frame -> those of `OUTPUTS` that there are."""
    boxes, rotations = fit.in_cloud_frame(boxes)
    optional = [boxes[:, 7:] if boxes.shape[1] > 7 else None, rotations]
    return [boxes[:, :7], scores, labels, *(each for each in optional if each is not None)]


class _Graph(nn.Module):
    def __init__(self, network: Network, fit: SensorFit, fields: Sequence[str]) -> None:
        super().__init__()
        self.network, self.fit, self.fields = network, fit, fields

    def forward(self, points: Tensor) -> list[Tensor]:
        task = self.network.task
        # One row that is left out, so that no runtime meets an empty cloud.
        points = F.pad(points, (0, 0, 0, 1), value=torch.nan)
        points = fitted(points, self.fields, self.fit, task.points)
        if self.fit.turns == 1:
            slots = detected(self.network, points)
            found = _rows_where(slots.filled[0], slots.boxes[0], slots.scores[0], slots.labels[0])
        else:
            views = self._views(points, sectors(task, self.fit.turns or 1))
            found = [torch.cat(column) for column in zip(*views, strict=True)]
            found = _rows_where(~is_repeat(found, found), *found[:3])
        # With a last score of -1, since a runtime need not sort an empty list.
        order = F.pad(found[1], (0, 1), value=-1.0).sort(descending=True).indices[:-1]
        boxes, scores, labels = (column.index_select(0, order) for column in found)
        return final_outputs(boxes, scores, labels, self.fit)

    def _views(self, points: Tensor, turns: Sequence[Sector]) -> Iterator[list[Tensor]]:
        """They go through the network as one batch, so that it is traced once."""
        seen, needed = zip(*(sector.view(points) for sector in turns), strict=True)
        rows = torch.cat(needed).nonzero()[:, 0]
        frames = torch.cat(
            [torch.full_like(own, n, dtype=torch.long) for n, own in enumerate(needed)]
        )
        # Again one row that is left out.
        every = F.pad(torch.cat(seen).index_select(0, rows), (0, 0, 0, 1), value=torch.nan)
        frames = F.pad(frames.index_select(0, rows), (0, 1), value=len(turns) - 1)
        slots = self.network.detect(every, frames, len(turns))
        for frame, sector in enumerate(turns):
            boxes, owned = sector.back(slots.boxes[frame])
            scores, labels = slots.scores[frame], slots.labels[frame]
            kept = slots.filled[frame] & owned & needed[frame].any()
            yield _rows_where(kept, boxes, scores, labels, 0 * labels + sector.number)


def _rows_where(mask: Tensor, *columns: Tensor) -> list[Tensor]:
    rows = mask.nonzero()[:, 0]
    return [column.index_select(0, rows) for column in columns]
