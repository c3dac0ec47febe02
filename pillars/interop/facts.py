"""What both importers make of a foreign config's grid, backbone and classes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from importlib import resources
from typing import Any

import yaml

from pillars.errors import InputError
from pillars.grid import Grid
from pillars.interop.sections import Section
from pillars.task import ObjectClass, PointFormat

_NORMS = ("BN", "BN1d", "BN2d", "SyncBN", "naiveSyncBN1d", "naiveSyncBN2d")
Classes = Sequence[ObjectClass]
DATASETS = {"KittiDataset": "kitti", "NuScenesDataset": "nuscenes", "WaymoDataset": "waymo"}
_KITTI_INTENSITY = [0, 0, 0, 0, 7, 12, 16, 18, 20, 21, 24, 26, 27, 29, 30, 31, 33, 35, 38, 43, 99]
# Measured on frames of each dataset.
_SENSORS: dict[str, dict[str, Any]] = {
    "KittiDataset": {
        "ground": -1.7,
        "field_of_view": 43.0,  # the camera's
        "intensity_top": 1.0,
        "intensity_quantiles": [percent / 100 for percent in _KITTI_INTENSITY],
    },
    "NuScenesDataset": {"ground": -1.8, "intensity_top": 255.0},
}


def pillar_grid(extent: Sequence[float], section: Section, key: str) -> Grid:
    """`key` holds the size of a voxel."""
    x, y, z = section[key]
    if x != y or not math.isclose(z, extent[5] - extent[2], rel_tol=1e-4):
        raise section.unsupported(key, "pillars must be square, and as high as the range")
    return Grid(extent, x)


def resampling(
    strides: Sequence[int], neck: Section, factors_key: str, widths_key: str
) -> dict[str, Any]:
    """The backbone's `output_channels` and `output_stride`."""
    factors, widths = neck[factors_key], neck[widths_key]
    outputs = [math.prod(strides[: n + 1]) / factor for n, factor in enumerate(factors)]
    if len(factors) != len(strides) or len({round(stride, 2) for stride in outputs}) != 1:
        raise neck.unsupported(factors_key, "it must bring each block to one stride")
    if len(set(widths)) != 1:
        raise neck.unsupported(widths_key, "the widths must be equal")
    return {"output_channels": widths[0], "output_stride": round(outputs[0]), "top_down": False}


def typical_classes(names: Sequence[str], dataset: str | None) -> list[ObjectClass]:
    """For heads that hold no size per class, and use none: the built-in dataset's, or a cube."""
    if isinstance(names, str) or not all(isinstance(name, str) for name in names):
        raise InputError("its class names are not a list of texts.")
    known: dict[str, Any] = {}
    if dataset in DATASETS:
        file = resources.files("pillars.conf") / "dataset" / f"{DATASETS[dataset]}.yaml"
        known = yaml.safe_load(file.read_bytes())["facts"]
    rows = [known.get(name, {"size": [1.0, 1.0, 1.0], "z": 0.0}) for name in names]
    return [ObjectClass(name, row["size"], row["z"]) for name, row in zip(names, rows, strict=True)]


def with_sensor(points: PointFormat, dataset: str | None) -> PointFormat:
    """The points with the facts of a known dataset's sensor."""
    facts = _SENSORS.get(dataset or "", {})
    if "intensity" not in points.fields:
        facts = {name: value for name, value in facts.items() if "intensity" not in name}
    return replace(points, **facts)


def grouped(classes: Sequence[ObjectClass], groups: Sequence[Sequence[str]]) -> list[ObjectClass]:
    group_of = {name: f"group {number}" for number, names in enumerate(groups) for name in names}
    if sorted(name for names in groups for name in names) != sorted(c.name for c in classes):
        raise InputError("its head's groups do not name each of its classes once.")
    return [replace(kind, group=group_of[kind.name]) for kind in classes]


def read_norm(part: Section, default_eps: float) -> float:
    """-> the eps of the BatchNorm in a part of mmdetection3d's."""
    if "norm_cfg" not in part:
        return default_eps
    norm = part.section("norm_cfg")
    norm.kind("type", *_NORMS)
    norm.ignore("momentum", "requires_grad")
    return norm.get("eps", 1e-5)
