"""The two graphs that Autoware's lidar_centerpoint node loads.

The node builds and decorates the pillars, scatters the first graph's output, and decodes the
second's. Its frame has the ground at z = 0, so the graphs add and remove the model's ground height.
"""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from torch import Tensor, nn

from pillars.encoders.caps import Caps
from pillars.errors import InputError
from pillars.export.autoware_node import CHANNELS, FEATURES, NMS_RADIUS, OUTPUTS, SLOTS, Node
from pillars.export.autoware_parameters import (
    COMMON,
    ENCODER,
    HEAD,
    PARAMETERS,
    common_parameters,
    node_parameters,
    require_what_the_node_runs,
    stages_of,
)
from pillars.export.checking import Runner
from pillars.export.tracing import described, session_of, traced
from pillars.heads.selection import MAX_LOG_SIZE, Selection
from pillars.network import Network
from pillars.sensor import SensorFit
from pillars.sensor.profile import ground_shift
from pillars.structures import Detections
from pillars.task import Task

_OPSET = 17  # the last that TensorRT 8.6 knows
_SAME_GROUND = 0.35  # metres


def require_no_fit(fit: SensorFit, task: Task) -> None:
    """The node prepares the points itself. Its frame has the ground at z = 0, which is allowed."""
    held = fit.z_offset == 0 or abs((fit.z_offset or 0) + ground_shift(task, 0.0)) < _SAME_GROUND
    lacking = {
        "other units": fit.units != 1,
        "a tilt": fit.is_tilted,
        "a z_offset": not held,
        "a change of intensity": fit.changes_intensity,
        "turns": fit.turns != 1,
    }
    if needs := [name for name, needed in lacking.items() if needed]:
        raise InputError(
            f"Autoware's node builds the pillars, so its files cannot hold {', '.join(needs)}."
            " Check on clouds in the node's frame, give adapt=false, or use target=onnx."
        )


def export_autoware(network: Network, half: bool) -> tuple[dict[str, bytes], Runner]:
    """-> the files by name, and a function that runs them by the node's rules. From then on,
    `network` caps and suppresses as the node does."""
    require_what_the_node_runs(network)
    encoder, head, task = stages_of(network)
    width = next(n for n, names in FEATURES.items() if set(encoder.feature_names) <= set(names))
    lift = -ground_shift(task, 0.0)  # from the node's heights to the model's
    parameters = node_parameters(network, width, lift, half)
    canvas = torch.zeros(1, CHANNELS, task.grid.height, task.grid.width)
    slots = {"input_features": torch.zeros(8, SLOTS, width)}
    folded = network.with_units(lambda _, unit: unit.folded())
    graphs = {
        ENCODER: traced(
            _Encoder(folded, FEATURES[width], lift), slots, ["pillar_features"], "V", _OPSET
        ),
        HEAD: traced(_Head(folded, lift), {"spatial_features": canvas}, OUTPUTS, opset=_OPSET),
    }
    models = {name: described(graph, task) for name, graph in graphs.items()}
    node = Node(parameters, *map(session_of, models.values()))
    encoder.caps = Caps(SLOTS, rule="first")
    head.select = Selection("circle", 0, head.select.score_threshold, 50_000, 50_000, True)
    head.classes = [replace(kind, radius=NMS_RADIUS) for kind in head.classes]

    def run(cloud: np.ndarray) -> Detections:
        columns = dict(zip(task.points.fields, cloud.T, strict=True))
        columns["z"] = columns["z"] - np.float32(lift)
        boxes, scores, labels, velocity = node(columns)
        moves = parameters["model_params"]["has_twist"]
        found = Detections(boxes, scores, labels, task.class_names, velocity if moves else None)
        return found.moved([0, 0, lift])

    files = {f"{name}.onnx": model.SerializeToString() for name, model in models.items()}
    for name, values in {PARAMETERS: parameters, COMMON: common_parameters(network)}.items():
        content = {"/**": {"ros__parameters": values}}
        files[name] = yaml.safe_dump(content, sort_keys=False, default_flow_style=None).encode()
    return files, run


def launch_command(folder: Path) -> str:
    folder = folder.absolute()
    paths = f"model_path:={folder}", f"common_param_path:={folder / COMMON}"
    return shlex.join(
        ["ros2", "launch", "autoware_lidar_centerpoint", "lidar_centerpoint.launch.xml", *paths]
    )


class _Encoder(nn.Module):
    def __init__(self, network: Network, given: Sequence[str], lift: float) -> None:
        super().__init__()
        self.encoder, _, self.task = stages_of(network)
        self.given, self.lift = given, lift

    def forward(self, slots: Tensor) -> Tensor:
        """(V, 32, F), zero where unused -> (V, 1, C)."""
        columns = dict(zip(self.given, slots.flatten(0, 1).unbind(1), strict=True))
        form = self.task.points
        columns["z"] = columns["z"] + self.lift * slots.abs().amax(2).flatten().sign()
        scaled = form.scaled(
            torch.stack([columns.get(name, columns["x"]) for name in form.fields], 1)
        )
        columns |= zip(form.fields, scaled.unbind(1), strict=True)
        rows = torch.stack([columns[name] for name in self.encoder.feature_names], 1)
        owners = torch.arange(slots.shape[0])[:, None].expand(-1, SLOTS).flatten()

        def maxima(rows: Tensor) -> Tensor:
            return rows.view(-1, SLOTS, rows.shape[1]).amax(1)

        return self.encoder.layers(self.encoder.scaled(rows), None, owners, maxima)[:, None]


class _Head(nn.Module):
    def __init__(self, network: Network, lift: float) -> None:
        super().__init__()
        self.network, self.lift = network, lift

    def forward(self, canvas: Tensor) -> list[Tensor]:
        """The node takes the width before the length, and publishes a yaw of -r - pi / 2."""
        head: Any = self.network.head
        (outputs,) = head(self.network.backbone([canvas]))
        maps = head.branches[0].maps(outputs.hidden)
        sizes = maps["size"][:, [1, 0, 2]].clamp(max=MAX_LOG_SIZE)
        velocity = maps.get("velocity", 0 * maps["offset"])
        return [
            outputs.logits,
            maps["offset"],
            maps["z"] - self.lift,
            sizes,
            -maps["heading"][:, [1, 0]],
            velocity,
        ]
