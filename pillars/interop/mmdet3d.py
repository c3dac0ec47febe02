"""mmdetection3d's PointPillars and CenterPoint-Pillar: the points, the encoder and the backbone."""

from collections.abc import Mapping, Sequence
from typing import Any

from pillars.backbones import PyramidBackbone
from pillars.blueprint import Blueprint, Part
from pillars.encoders import PillarEncoder
from pillars.grid import Grid
from pillars.interop.facts import pillar_grid, read_norm, resampling, typical_classes, with_sensor
from pillars.interop.mmdet3d_heads import read_head
from pillars.interop.sections import Section
from pillars.interop.tensors import STAGE_EPS, Translation
from pillars.task import LAG, PointFormat, Task

_COLUMNS = {"NuScenesDataset": ["ring"], "LyftDataset": ["ring"], "WaymoDataset": ["elongation"]}


def read_mmdet3d(config: Section, meta: Mapping[str, Any], tensors: Translation) -> Blueprint:
    model = config.section("model")
    model.kind("type", "VoxelNet", "DynamicVoxelNet", "MVXFasterRCNN", "CenterPoint")
    model.ignore("init_cfg", "pretrained", "_scope_")
    prefix = "pts_" * ("pts_voxel_encoder" in model)
    if "data_preprocessor" in model:
        voxels = Section(model["data_preprocessor"], "model.data_preprocessor.")
        voxels = voxels.section("voxel_layer")
    else:
        voxels = model.section(f"{prefix}voxel_layer")
    voxels.ignore("deterministic")
    tested = config.get("test_dataloader", {}).get("dataset", {})
    dataset = Section(tested, "test_dataloader.dataset.")
    source = str(dataset.get("type", config.get("dataset_type"))).rpartition(".")[2]
    points = _points(dataset.get("pipeline") or config["test_pipeline"], source)

    encoder, grid = _encoder(model, prefix, voxels, points.fields, tensors)
    backbone = _backbone(model, prefix, tensors)
    stored = (meta.get("dataset_meta") or {}).get("classes") or meta.get("CLASSES")
    names = stored or dataset.get("metainfo", {}).get("classes") or config["class_names"]
    if source == "WaymoDataset":  # which it reads in KITTI's format, and under KITTI's names
        names = ["Vehicle" if name == "Car" else name for name in names]
    typical = typical_classes(names, source)
    head, classes = read_head(model, prefix, grid, backbone.arguments, typical, tensors)
    model.finish()
    return Blueprint(Task(grid, classes, with_sensor(points, source)), encoder, backbone, head)


def _points(pipeline: Sequence[Mapping[str, Any]], source: str) -> PointFormat:
    steps = {
        step["type"].rpartition(".")[2]: Section(step, f"{step['type']}.") for step in pipeline
    }
    loader = Section(steps, "test_pipeline.")["LoadPointsFromFile"]
    loader.expect(coord_type="LIDAR", shift_height=False, use_color=False)
    if "MultiScaleFlipAug3D" in steps:
        steps["MultiScaleFlipAug3D"].expect(flip=False, pts_scale_ratio=1)
    known = ["x", "y", "z", "intensity", *_COLUMNS.get(source, [])]
    columns = [*known, *(f"field{n}" for n in range(len(known), 64))][: loader.get("load_dim", 6)]
    fields = _picked(columns, loader.get("use_dim", 3))
    scaled = [(3, loader.get("norm_intensity")), (4, loader.get("norm_elongation"))]
    scaling = {fields[column]: "tanh" for column, wanted in scaled if wanted}
    if (sweeps := steps.get("LoadPointsFromMultiSweeps")) is None:
        return PointFormat(fields, columns, scaling)
    fields = _picked([*fields[:4], LAG, *fields[5:]], sweeps.get("use_dim", [0, 1, 2, 4]))
    if LAG not in fields:
        raise sweeps.unsupported("use_dim", "merged sweeps need their time column")
    ego_radius = float(sweeps.get("remove_close", False))
    return PointFormat(fields, columns, scaling, sweeps.get("sweeps_num", 10) + 1, ego_radius)


def _picked(names: list[str], columns: int | list[int]) -> list[str]:
    return names[:columns] if isinstance(columns, int) else [names[n] for n in columns]


def _encoder(
    model: Section, prefix: str, voxels: Section, fields: Sequence[str], tensors: Translation
) -> tuple[Part, Grid]:
    encoder = model.section(name := f"{prefix}voxel_encoder")
    kind = encoder.kind("type", "PillarFeatureNet", "DynamicPillarFeatureNet", "HardVFE")
    if encoder.get("in_channels", 4) != len(fields):
        raise encoder.unsupported("in_channels", f"test_pipeline gives {', '.join(fields)}")
    encoder.expect(mode="max", return_point_feats=False)
    middle = model.section(f"{prefix}middle_encoder")
    middle.kind("type", "PointPillarsScatter")
    middle.ignore("in_channels")
    grid = pillar_grid(voxels["point_cloud_range"], voxels, "voxel_size")
    middle.expect(output_shape=[grid.height, grid.width])

    by_default = kind != "HardVFE"
    centred = ["pillar_xy", "pillar_z"] * encoder.get("with_voxel_center", by_default)
    defaults = {"voxel_size": [0.2, 0.2, 4], "point_cloud_range": [0, -40, -3, 70.4, 40, 1]}
    for key, default in defaults.items():
        if encoder.get(key, default)[:3] != voxels[key][:3] and centred:
            raise encoder.unsupported(key, "it must be the voxel layer's")
    # The legacy encoder subtracts the pillar's centre in place, and so overwrites x, y and z.
    overwritten = encoder.get("legacy", True) and centred and kind == "PillarFeatureNet"
    if encoder.get("with_distance") and overwritten:
        raise encoder.unsupported("with_distance", "it needs legacy=False")

    widths, eps = encoder.get("feat_channels", [64]), read_norm(encoder, STAGE_EPS)
    dynamic = kind == "DynamicPillarFeatureNet"
    for n in range(len(widths)):
        layer = f"{name}.{'vfe' if kind == 'HardVFE' else 'pfn'}_layers.{n}"
        unit = (f"{layer}.0", f"{layer}.1") if dynamic else (f"{layer}.linear", f"{layer}.norm")
        tensors.unit(f"encoder.layers.{n}", [unit], eps - STAGE_EPS, layer="linear")
    if kind != "PillarFeatureNet":  # their widths leave out the pooled half
        widths = [*(2 * width for width in widths[:-1]), widths[-1]]
    slots, caps = voxels["max_num_points"], voxels.get("max_voxels", 20000)
    training_cap, cap = caps if isinstance(caps, list) else (caps, caps)
    arguments = {
        "decorations": [
            *(centred if overwritten else ["xyz"]),
            "fields",
            *["cluster"] * encoder.get("with_cluster_center", by_default),
            *centred,
            *["distance"] * encoder.get("with_distance", False),
        ],
        "channels": widths,
        "max_points": None if dynamic else slots,
        "max_pillars": None if dynamic else cap,
        "max_pillars_training": None if dynamic else training_cap,
        "cap_rule": "first",
        "padded_slots": not dynamic,
        "balanced": False,
    }
    return Part(PillarEncoder, arguments), grid


def _backbone(model: Section, prefix: str, tensors: Translation) -> Part:
    backbone, neck = model.section(f"{prefix}backbone"), model.section(f"{prefix}neck")
    backbone.kind("type", "SECOND")
    for part in (backbone, neck):
        part.ignore("in_channels", "init_cfg", "pretrained")
    backbone.expect(conv_cfg={"type": "Conv2d", "bias": False})
    layers = [count + 1 for count in backbone.get("layer_nums", [3, 5, 5])]
    strides, eps = backbone.get("layer_strides", [2, 2, 2]), read_norm(backbone, STAGE_EPS)
    for level, depth in enumerate(layers):
        block = f"{prefix}backbone.blocks.{level}"
        for n in range(depth):
            unit = f"{block}.{3 * n}", f"{block}.{3 * n + 1}"
            tensors.unit(f"backbone.blocks.{level}.{n}", [unit], eps - STAGE_EPS)
    arguments = {"channels": backbone["out_channels"], "layers": layers, "strides": strides}

    if neck.kind("type", "SECONDFPN", "FPN") == "FPN":
        neck.expect(start_level=0, num_outs=len(layers))
        neck.section("act_cfg").expect(type="ReLU", inplace=True)
        eps = read_norm(neck, STAGE_EPS)
        for ours, theirs in (("resamplers", "lateral_convs"), ("smoothers", "fpn_convs")):
            for level in range(len(layers)):
                name = f"{prefix}neck.{theirs}.{level}"
                unit = f"{name}.conv", f"{name}.bn"
                tensors.unit(f"backbone.{ours}.{level}", [unit], eps - STAGE_EPS)
        arguments |= {"output_channels": neck["out_channels"], "top_down": True}
        return Part(PyramidBackbone, arguments)

    neck.expect(
        conv_cfg={"type": "Conv2d", "bias": False}, upsample_cfg={"type": "deconv", "bias": False}
    )
    arguments |= resampling(strides, neck, "upsample_strides", "out_channels")
    eps, ordinary = read_norm(neck, STAGE_EPS), neck.get("use_conv_for_no_stride", False)
    for level, factor in enumerate(neck["upsample_strides"]):
        unit = f"{prefix}neck.deblocks.{level}.0", f"{prefix}neck.deblocks.{level}.1"
        tensors.resampler(level, unit, eps - STAGE_EPS, transposed=factor == 1 and not ordinary)
    return Part(PyramidBackbone, arguments)
