"""What Autoware's node needs of a model, and the parameter file that describes one to it."""

import warnings
from typing import Any

import numpy as np

from pillars.encoders import PillarEncoder
from pillars.errors import InputError
from pillars.export.autoware_node import CHANNELS, FEATURES, NMS_RADIUS, SLOTS
from pillars.heads import CenterHead
from pillars.network import Network

ENCODER, HEAD, PARAMETERS = "pts_voxel_encoder", "pts_backbone_neck_head", "ml_package.param.yaml"
COMMON = "centerpoint_common.param.yaml"
_CLASSES = ("CAR", "TRUCK", "BUS", "TRAILER", "BICYCLE", "MOTORBIKE", "PEDESTRIAN")
_SYNONYMS = {"VEHICLE": "CAR", "CYCLIST": "BICYCLE", "MOTORCYCLE": "MOTORBIKE"}


def stages_of(network: Network) -> tuple[Any, Any, Any]:
    return network.encoder, network.head, network.task


def require_what_the_node_runs(network: Network) -> None:
    encoder, head, task = stages_of(network)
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


def node_parameters(network: Network, width: int, lift: float, half: bool) -> dict[str, Any]:
    encoder, head, task = stages_of(network)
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
            "yaw_norm_thresholds": [0.0] * len(names),
            "detection_score_thresholds": {
                "distance_bin_upper_limits": [10_000.0],
                "min_confidence_scores": {name: [threshold] for name in names},
            },
        },
    }


def common_parameters(network: Network) -> dict[str, Any]:
    """The launch file loads these after the model's own, so only here can the sweeps be set. The
    node needs each key; the others have the values that it ships with."""
    return {
        "cloud_capacity": 2_000_000,
        "post_process_params": {
            "circle_nms_dist_threshold": NMS_RADIUS,
            "iou_nms_search_distance_2d": 10.0,
            "iou_nms_threshold": 0.1,
        },
        "densification_params": {
            "world_frame_id": "map",
            "num_past_frames": network.task.points.sweeps - 1,
        },
        "diagnostics": {
            "max_allowed_processing_time_ms": 200.0,
            "max_acceptable_consecutive_delay_ms": 1000.0,
            "validation_callback_interval_ms": 100.0,
        },
    }


def _upper_edge(low: float, size: float, cells: int) -> float:
    """The node truncates (high - low) / size in fp32, which can lose a cell."""
    high = round(low + size * cells, 6)
    while int((np.float32(high) - np.float32(low)) / np.float32(size)) < cells:
        high = round(high + 1e-5, 6)
    return high
