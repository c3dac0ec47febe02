"""The two graphs and the parameter file that Autoware's lidar_centerpoint node loads.

The node builds and decorates the pillars, scatters the first graph's output, and decodes the
second's. Its frame has the ground at z = 0, so the graphs add and remove the model's ground height.
"""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import yaml
from torch import Tensor, nn

from pillars.encoders import PillarEncoder
from pillars.encoders.grouping import Caps
from pillars.errors import InputError
from pillars.export.autoware_node import CHANNELS, FEATURES, OUTPUTS, SLOTS, Node
from pillars.export.checking import Runner
from pillars.export.tracing import described, session_of, traced
from pillars.heads import CenterHead
from pillars.heads.selection import MAX_LOG_SIZE, Selection
from pillars.network import Network
from pillars.profile import ground_shift
from pillars.structures import Detections

ENCODER, HEAD, PARAMETERS = "pts_voxel_encoder", "pts_backbone_neck_head", "ml_package.param.yaml"
NMS_RADIUS = 0.5  # metres, as the node ships; its own NMS by overlap follows
_OPSET = 17  # the last that TensorRT 8.6 knows
_CLASSES = ("CAR", "TRUCK", "BUS", "TRAILER", "BICYCLE", "MOTORBIKE", "PEDESTRIAN")
_SYNONYMS = {"VEHICLE": "CAR", "CYCLIST": "BICYCLE", "MOTORCYCLE": "MOTORBIKE"}


def export_autoware(network: Network, half: bool) -> tuple[dict[str, bytes], Runner]:
    """-> the files by name, and a function that runs them by the node's rules. From then on,
    `network` caps and suppresses as the node does."""
    _require_what_the_node_runs(network)
    encoder, head, task = _stages(network)
    width = next(n for n, names in FEATURES.items() if set(encoder.feature_names) <= set(names))
    lift = -ground_shift(task, 0.0)  # from the node's heights to the model's
    parameters = _parameters(network, width, lift, half)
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

    text = yaml.safe_dump(
        {"/**": {"ros__parameters": parameters}}, sort_keys=False, default_flow_style=None
    )
    files = {f"{name}.onnx": model.SerializeToString() for name, model in models.items()}
    return files | {PARAMETERS: text.encode()}, run


class _Encoder(nn.Module):
    def __init__(self, network: Network, given: Sequence[str], lift: float) -> None:
        super().__init__()
        self.encoder, _, self.task = _stages(network)
        self.given, self.lift = given, lift

    def forward(self, slots: Tensor) -> Tensor:
        """(V, 32, F), zero where unused -> (V, 1, C)."""
        columns, form = (
            dict(zip(self.given, slots.flatten(0, 1).unbind(1), strict=True)),
            self.task.points,
        )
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


def _stages(network: Network) -> tuple[Any, Any, Any]:
    return network.encoder, network.head, network.task


def _require_what_the_node_runs(network: Network) -> None:
    encoder, head, task = _stages(network)
    if type(encoder) is not PillarEncoder or type(head) is not CenterHead:
        needs = ["encoder=pillars and head=center"]
    else:
        rules = {
            f"{CHANNELS} channels from the encoder": encoder.outputs[0].channels == CHANNELS,
            f"{SLOTS} padded slots to a pillar": encoder.slots == SLOTS,
            f"no input but {', '.join(FEATURES[11])}": set(encoder.feature_names)
            <= set(FEATURES[11]),
            "intensity from 0 to 255": "intensity" not in encoder.feature_names
            or task.points.intensity_top in (None, 255),
            "one class group": len(head.branches) == 1,
            "head.rectify=0": not head.rectify,
        }
        needs = [rule for rule, met in rules.items() if not met]
    if needs:
        raise InputError(
            f"Autoware's node needs {'; '.join(needs)}. Train the model with experiment=autoware."
        )


def _parameters(network: Network, width: int, lift: float, half: bool) -> dict[str, Any]:
    encoder, head, task = _stages(network)
    grid, names = task.grid, [name.upper() for name in task.class_names]
    names = [n if _SYNONYMS.get(n) in names else _SYNONYMS.get(n, n) for n in names]
    if unknown := [name for name in names if name not in _CLASSES]:
        warnings.warn(f"The node will publish {', '.join(unknown)} as UNKNOWN.", stacklevel=1)
    low = [*grid.range[:2], round(grid.range[2] - lift, 6)]
    sizes = [grid.pillar_size, grid.pillar_size, round(grid.range[5] - grid.range[2], 6)]
    high = list(map(_upper_edge, low, sizes, (grid.width, grid.height, 1)))
    threshold = float(head.select.score_threshold)
    return {
        "version": "v4.1",
        "encoder_onnx_path": f"{ENCODER}.onnx",
        "encoder_engine_path": f"{ENCODER}.engine",
        "head_onnx_path": f"{HEAD}.onnx",
        "head_engine_path": f"{HEAD}.engine",
        "class_remapper_param_path": "detection_class_remapper.param.yaml",
        "trt_precision": "fp16" if half else "fp32",
        "model_params": {
            "class_names": names,
            "point_feature_size": 5 if width == 11 else 4,
            "max_voxel_size": encoder.caps.pillars or 40_000,
            "point_cloud_range": [*low, *high],
            "voxel_size": list(map(float, sizes)),
            "downsample_factor": head.coder.stride,
            "encoder_in_feature_size": width,
            "has_variance": False,
            "has_twist": "velocity" in head.branches[0].finals,
            "detection_score_thresholds": {
                "distance_bin_upper_limits": [10_000.0],
                "min_confidence_scores": {name: [threshold] for name in names},
            },
        },
        "post_process_params": {
            "circle_nms_dist_threshold": NMS_RADIUS,
            "yaw_norm_thresholds": [0.0] * len(names),
        },
        "densification_params": {"num_past_frames": task.points.sweeps - 1},
    }


def _upper_edge(low: float, size: float, cells: int) -> float:
    """The node truncates (high - low) / size in fp32, which can lose a cell."""
    high = round(low + size * cells, 6)
    while int((np.float32(high) - np.float32(low)) / np.float32(size)) < cells:
        high = round(high + 1e-5, 6)
    return high
