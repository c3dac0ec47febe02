"""OpenPCDet's PointPillars and CenterPoint-Pillar: the points, the encoder and the backbone."""

from pathlib import Path
from typing import Any

import yaml

from pillars.backbones import PyramidBackbone
from pillars.blueprint import Blueprint, Part
from pillars.encoders import PillarEncoder
from pillars.errors import InputError
from pillars.grid import Grid
from pillars.interop.facts import pillar_grid, resampling, typical_classes, with_sensor
from pillars.interop.openpcdet_heads import read_head
from pillars.interop.sections import Section
from pillars.interop.tensors import Translation
from pillars.task import LAG, PointFormat, Task

_BASE = "_BASE_CONFIG_"
_ANY_HEIGHT = 100.0  # metres either way; its dynamic encoder drops no point for its height


def with_bases(values: Any, file: Path) -> Any:
    """A YAML file's `values`, each mapping laid over the file that it names as its base."""
    if not isinstance(values, dict):
        return values
    merged = yaml.safe_load(_base_file(values[_BASE], file).read_bytes()) if _BASE in values else {}
    return _merged(merged, {key: with_bases(value, file) for key, value in values.items()})


def read_openpcdet(config: Section, tensors: Translation) -> Blueprint:
    model, data = config.section("MODEL"), Section(config["DATA_CONFIG"], "DATA_CONFIG.")
    model.kind("NAME", "PointPillar", "CenterPoint", "SECONDNet")  # each just runs its modules
    tensors.discard("global_step")
    encoder, grid = _encoder(model, data, tensors)
    backbone = _backbone(model.section("BACKBONE_2D"), tensors)
    typical = typical_classes(config["CLASS_NAMES"], data.get("DATASET"))
    head, classes = read_head(model, backbone.arguments["output_stride"], typical, tensors)
    model.finish()
    points = with_sensor(_points(data), data.get("DATASET"))
    return Blueprint(Task(grid, classes, points), encoder, backbone, head)


def _base_file(name: str, file: Path) -> Path:
    """OpenPCDet runs in its `tools` folder, which is above the file, or beside a run's `output`."""
    folders = [folder / inner for folder in file.absolute().parents for inner in ("", "tools")]
    for path in [*(folder / name for folder in folders), file.with_name(Path(name).name)]:
        if path.is_file():
            return path
    raise InputError(f"{file} builds on {name}, which is missing. Copy that file beside it.")


def _merged(base: dict[str, Any], values: dict[str, Any]) -> dict[str, Any]:
    both = [key for key in values if isinstance(values[key], dict) and key in base]
    return base | values | {key: _merged(base[key], values[key]) for key in both}


def _points(data: Section) -> PointFormat:
    encoding, dataset = data.section("POINT_FEATURE_ENCODING"), data.get("DATASET")
    encoding.kind("encoding_type", "absolute_coordinates_encoding")
    data.expect(SHIFT_COOR=None)
    data.section("SEQUENCE_CONFIG", {}).expect(ENABLED=False)
    columns, used = encoding["src_feature_list"], encoding["used_feature_list"]
    fields = ["x", "y", "z", *(name for name in used if name not in ("x", "y", "z"))]
    if dataset == "NuScenesDataset":
        fields = [LAG if name == "timestamp" else name for name in fields]
        if LAG not in fields and data["MAX_SWEEPS"] > 1:
            raise encoding.unsupported("used_feature_list", "merged sweeps need their timestamp")
        return PointFormat(fields, [*columns[:4], "ring"], {}, data["MAX_SWEEPS"], ego_radius=1.0)
    if dataset == "LyftDataset":
        raise data.unsupported("DATASET")
    squashed = data.get("POINTS_TANH_DIM", [3]) if dataset == "WaymoDataset" else []
    return PointFormat(fields, columns, {columns[column]: "tanh" for column in squashed})


def _encoder(model: Section, data: Section, tensors: Translation) -> tuple[Part, Grid]:
    encoder, scatter = model.section("VFE"), model.section("MAP_TO_BEV", {})
    dynamic = encoder.kind("NAME", "PillarVFE", "DynPillarVFE") == "DynPillarVFE"
    encoder.expect(USE_NORM=True)
    scatter.kind("NAME", "PointPillarScatter")
    scatter.ignore("NUM_BEV_FEATURES")
    for n in range(len(encoder["NUM_FILTERS"])):
        unit = f"vfe.pfn_layers.{n}.linear", f"vfe.pfn_layers.{n}.norm"
        tensors.unit(f"encoder.layers.{n}", [unit], layer="linear")

    voxeliser = "transform_points_to_voxels" + "_placeholder" * dynamic
    known = ("mask_points_and_boxes_outside_range", "shuffle_points", "transform_points_to_voxels")
    steps = {step.kind("NAME", *known, voxeliser): step for step in data.sections("DATA_PROCESSOR")}
    voxels = steps.get(voxeliser) or Section(steps, "DATA_CONFIG.DATA_PROCESSOR.")[known[2]]
    voxels.expect(DOUBLE_FLIP=False)
    grid = pillar_grid(data["POINT_CLOUD_RANGE"], voxels, "VOXEL_SIZE")
    shuffled = "shuffle_points" in steps and steps["shuffle_points"]["SHUFFLE_ENABLED"]["test"]
    caps = {} if dynamic else voxels["MAX_NUMBER_OF_VOXELS"]
    arguments = {
        "decorations": [
            *["xyz"] * encoder["USE_ABSLOTE_XYZ"],
            *["fields", "cluster", "pillar_xy", "pillar_z"],
            *["distance"] * encoder["WITH_DISTANCE"],
        ],
        "channels": encoder["NUM_FILTERS"],
        "max_points": None if dynamic else voxels["MAX_POINTS_PER_VOXEL"],
        "max_pillars": caps.get("test"),
        "max_pillars_training": caps.get("train"),
        "cap_rule": "random" if shuffled else "first",
        "padded_slots": not dynamic,
        "balanced": False,
    }
    if dynamic:  # about the same middle, from which `pillar_z` is measured
        x0, y0, z0, x1, y1, z1 = grid.range
        extent = x0, y0, z0 - _ANY_HEIGHT, x1, y1, z1 + _ANY_HEIGHT
        grid = Grid(extent, grid.pillar_size)
    return Part(PillarEncoder, arguments), grid


def _backbone(backbone: Section, tensors: Translation) -> Part:
    backbone.kind("NAME", "BaseBEVBackbone")
    layers, strides = [count + 1 for count in backbone["LAYER_NUMS"]], backbone["LAYER_STRIDES"]
    arguments = {"channels": backbone["NUM_FILTERS"], "layers": layers, "strides": strides}
    arguments |= resampling(strides, backbone, "UPSAMPLE_STRIDES", "NUM_UPSAMPLE_FILTERS")
    ordinary = backbone.get("USE_CONV_FOR_NO_STRIDE", False)
    for level, (depth, factor) in enumerate(zip(layers, backbone["UPSAMPLE_STRIDES"], strict=True)):
        block = f"backbone_2d.blocks.{level}"
        for n in range(depth):  # a padding layer comes first
            unit = f"{block}.{3 * n + 1}", f"{block}.{3 * n + 2}"
            tensors.unit(f"backbone.blocks.{level}.{n}", [unit])
        unit = f"backbone_2d.deblocks.{level}.0", f"backbone_2d.deblocks.{level}.1"
        tensors.resampler(level, unit, 0.0, transposed=factor == 1 and not ordinary)
    return Part(PyramidBackbone, arguments)
