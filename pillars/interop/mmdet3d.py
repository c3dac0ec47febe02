"""mmdetection3d's KITTI PointPillars checkpoints, as Pillars checkpoints."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from pillars.backbones import PyramidBackbone
from pillars.checkpoint import KEY, Checkpoint, read_tensors
from pillars.encoders import PillarEncoder
from pillars.errors import InputError
from pillars.grid import Grid
from pillars.heads import AnchorHead
from pillars.interop.python_config import read_settings
from pillars.network import Blueprint, Part
from pillars.task import ObjectClass, Task

# Checkpoints from before mmengine are run with the configs that mmdetection3d 1.x ships, which
# keep fewer boxes than the config stored in them.
_SHIPPED_LIMITS = {"nms_pre": 100, "max_num": 50}
_HEAD_LAYERS = {"cls": "scores", "reg": "residuals", "dir_cls": "bins"}


def import_mmdet3d(source: Path, output: Path) -> Checkpoint:
    """The checkpoint at `source`, converted and ready to be saved at `output`."""
    content = _read_without_objects(source)
    if isinstance(content, dict) and KEY in content:
        raise InputError(f"{source} is already a Pillars checkpoint.")
    try:
        meta = content["meta"]
        settings = read_settings(meta["cfg"] if "cfg" in meta else meta["config"])
        names = meta.get("dataset_meta", {}).get("classes") or meta.get("CLASSES")
        limits = {} if "cfg" in meta else _SHIPPED_LIMITS
        blueprint = _blueprint(settings["model"], names or settings["class_names"], limits)
        weights = convert_weights(content["state_dict"])
    except InputError as error:
        raise InputError(f"{source} cannot be imported: {error}") from None
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        SyntaxError,
        TypeError,
        ValueError,
    ) as error:
        raise InputError(
            f"{source} is not an mmdetection3d KITTI PointPillars checkpoint with its config"
            f" stored in it as plain values ({error!r})."
        ) from None
    Checkpoint(blueprint, weights, source).network()  # fails here if they do not fit
    return Checkpoint(blueprint, weights, output)


def convert_weights(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    weights = {}
    for name, tensor in state.items():
        name = name.removeprefix("module.").replace("voxel_encoder.pfn_layers", "encoder.layers")
        if found := re.fullmatch(r"backbone\.blocks\.(\d+)\.(\d+)\.(\w+)", name):
            unit, part = divmod(int(found[2]), 3)
            name = f"backbone.blocks.{found[1]}.{unit}.{('conv', 'norm')[part]}.{found[3]}"
        elif found := re.fullmatch(r"neck\.deblocks\.(\d+)\.(\d)\.(\w+)", name):
            name = f"backbone.resamplers.{found[1]}.{('conv', 'norm')[int(found[2])]}.{found[3]}"
            if tensor.shape[2:] == (1, 1):  # a transposed 1x1 convolution is an ordinary one here
                tensor = tensor.transpose(0, 1).contiguous()
        elif found := re.fullmatch(r"bbox_head\.conv_(\w+)\.(\w+)", name):
            name = f"head.branches.0.{_HEAD_LAYERS[found[1]]}.{found[2]}"
            tensor = tensor.flatten(1) if tensor.ndim > 1 else tensor
        weights[name] = tensor
    return weights


class _Inert:
    """Stands in for every object in a foreign pickle, such as mmengine's logging history."""

    def __init__(self, *_: Any, **__: Any) -> None: ...

    def __setstate__(self, _: Any) -> None: ...


def _read_without_objects(path: Path) -> Any:
    names: list[str] = []
    with suppress(Exception):  # not an archive; reading it gives the message
        names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    with torch.serialization.safe_globals([(_Inert, name) for name in names]):
        return read_tensors(path)


def _blueprint(model: Mapping[str, Any], names: list[str], limits: Mapping[str, int]) -> Blueprint:
    voxels = model.get("voxel_layer") or model["data_preprocessor"]["voxel_layer"]
    head, neck = model["bbox_head"], model["neck"]
    generator = head["anchor_generator"]
    area = [voxels["point_cloud_range"][i] for i in (0, 1, 3, 4)]
    supported = {
        "its encoder is not a PillarFeatureNet on x, y, z and reflectance": (
            model["voxel_encoder"]["type"] == "PillarFeatureNet"
            and model["voxel_encoder"].get("in_channels", 4) == 4
            and model["voxel_encoder"].get("mode", "max") == "max"
        ),
        "its pillars are not square": voxels["voxel_size"][0] == voxels["voxel_size"][1],
        "its neck is not a SECONDFPN of transposed convolutions": (
            neck["type"] == "SECONDFPN" and not neck.get("use_conv_for_no_stride")
        ),
        "its head is not an Anchor3DHead with one anchor size per class at the cell centres": (
            head["type"] == "Anchor3DHead"
            and generator["type"] == "AlignedAnchor3DRangeGenerator"
            and not generator.get("align_corner")
            and not head.get("dir_limit_offset")
            and all([r[i] for i in (0, 1, 3, 4)] == area for r in generator["ranges"])
            and len(generator["sizes"]) == len(names)
        ),
        "it is from before the box convention of mmdetection3d 1.0; use the current release's": any(
            size[0] >= size[1] for size in generator["sizes"]
        ),
    }
    for complaint, holds in supported.items():
        if not holds:
            raise InputError(f"{complaint}.")
    grid = Grid(voxels["point_cloud_range"], voxels["voxel_size"][0])
    return Blueprint(
        Task(grid, _classes(names, generator, model["train_cfg"]["assigner"])),
        _encoder(model["voxel_encoder"], voxels),
        _backbone(model["backbone"], neck),
        _head(head, model["test_cfg"] | dict(limits)),
    )


def _classes(names: list[str], generator: Mapping[str, Any], assigners: Any) -> list[ObjectClass]:
    def per_class(values: Any) -> list[Any]:
        values = values if isinstance(values, list) else [values]
        return values * len(names) if len(values) == 1 else values

    rows = zip(
        names, generator["sizes"], per_class(generator["ranges"]), per_class(assigners), strict=True
    )
    return [  # their anchor heights are those of the box's bottom
        ObjectClass(name, size, area[2] + size[2] / 2, [rule["pos_iou_thr"], rule["neg_iou_thr"]])
        for name, size, area, rule in rows
    ]


def _encoder(encoder: Mapping[str, Any], voxels: Mapping[str, Any]) -> Part:
    centred = ["pillar_xy", "pillar_z"] * encoder.get("with_voxel_center", True)
    # The legacy encoder subtracts the pillar's centre in place, and so overwrites x, y and z.
    overwritten = centred and encoder.get("legacy", True)
    if overwritten and encoder.get("with_distance"):
        raise InputError("its encoder combines legacy=True with with_distance=True.")
    caps = voxels["max_voxels"]
    training_cap, cap = caps if isinstance(caps, list) else (caps, caps)
    arguments = {
        "decorations": [
            *(centred if overwritten else ["xyz"]),
            "fields",
            *["cluster"] * encoder.get("with_cluster_center", True),
            *centred,
            *["distance"] * encoder.get("with_distance", False),
        ],
        "channels": encoder["feat_channels"],
        "max_points": voxels["max_num_points"],
        "max_pillars": cap,
        "max_pillars_training": training_cap,
        "cap_rule": "first",
        "padded_slots": True,
    }
    return Part(PillarEncoder, arguments)


def _backbone(backbone: Mapping[str, Any], neck: Mapping[str, Any]) -> Part:
    arguments = {
        "channels": backbone["out_channels"],
        "layers": [count + 1 for count in backbone["layer_nums"]],
        "strides": backbone["layer_strides"],
        "output_channels": neck["out_channels"][0],
        "output_stride": round(backbone["layer_strides"][0] / neck["upsample_strides"][0]),
    }
    return Part(PyramidBackbone, arguments)


def _head(head: Mapping[str, Any], test: Mapping[str, Any]) -> Part:
    arguments = {
        "yaws": head["anchor_generator"]["rotations"],
        "match_any_class": not head.get("assign_per_class", False),
        "best_needs_overlap": True,
        "direction_offset": head.get("dir_offset", -math.pi / 2),
        "normalise": "batch",
        "nms": {
            "kind": "rotated" if test["use_rotate_nms"] else "aligned",
            "iou": test["nms_thr"],
            "score_threshold": test["score_thr"],
            "candidates": test["nms_pre"],
            "max_boxes": test["max_num"],
        },
    }
    return Part(AnchorHead, arguments)
