"""The JSON of two labelling tools, SUSTechPOINTS and labelCloud."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from pillars.errors import InputError
from pillars.io.labels.angles import box_axes, by_axis, xyz_angles, yaw_and_up, zyx_angles
from pillars.io.labels.rows import UP, Labels, read_json_value
from pillars.palette import class_colours
from pillars.structures import Detections

CLASSES_FILE = "_classes.json"
"""labelCloud's, beside the labels. It says whether rotations are in degrees."""

_SIZES = ("length", "width", "height")
_FORMATS = {"centroid_abs": math.pi / 180, "centroid_rel": 1.0}


def read_tool_labels(path: Path, content: Any) -> Labels:
    entries, labels = _entries(path, content), Labels()
    unit = _yaw_unit(path) if any(_rotations(entries)) else 1.0
    for number, entry in enumerate(entries, 1):
        with labels.trying(place := f"{path}, object {number}"):
            name, box, up = _box(entry, unit)
            name = "" if name is None else str(name)
            labels.add(name, list(map(float, box)), place, entry.get("obj_id"), up)
    return labels


def sustechpoints_labels(found: Detections) -> list[dict[str, Any]]:
    angles = xyz_angles(box_axes(found))
    rows = np.column_stack([found.boxes[:, :6], angles]).round(4) + 0.0  # and no -0.0
    poses = (
        {"position": by_axis(r[:3]), "scale": by_axis(r[3:6]), "rotation": by_axis(r[6:])}
        for r in rows.tolist()
    )
    ids = [""] * len(found) if found.ids is None else found.ids.astype(str).tolist()
    entries = zip(found.names, poses, ids, strict=True)
    return [{"psr": pose, "obj_type": name, "obj_id": key} for name, pose, key in entries]


def labelcloud_labels(found: Detections, cloud: Path) -> dict[str, Any]:
    """Its angles are in degrees."""
    degrees = np.degrees(zyx_angles(box_axes(found))).round(3) % 360
    rows = np.column_stack([found.boxes[:, :6].astype(float).round(4), degrees.round(3)])
    objects = [
        {
            "name": name,
            "centroid": by_axis(row[:3]),
            "dimensions": dict(zip(_SIZES, row[3:6], strict=True)),
            "rotations": by_axis(row[6:]),
        }
        for name, row in zip(found.names, rows.tolist(), strict=True)
    ]
    place = {"folder": cloud.parent.name, "filename": cloud.name, "path": cloud.as_posix()}
    return place | {"objects": objects}


def labelcloud_classes(names: Sequence[str]) -> dict[str, Any]:
    classes = [
        {"name": name, "id": number, "color": colour}
        for number, (name, colour) in enumerate(zip(names, class_colours(names), strict=True))
    ]
    return {"classes": classes, "default": 0, "type": "object_detection", "format": "centroid_abs"}


def _entries(path: Path, content: Any) -> list[Any]:
    if isinstance(content, dict):
        content = content.get("objects", content.get("objs"))
    if not isinstance(content, list):
        raise InputError(f"{path} is not a label file of SUSTechPOINTS, labelCloud or Supervisely.")
    return content


def _box(entry: Any, unit: float) -> tuple[Any, list[Any], Sequence[float]]:
    """-> its class, its seven values and its z axis."""
    if "psr" in entry or "obj_type" in entry:
        pose = entry["psr"]
        numbers = [pose[part][axis] for part in ("position", "scale") for axis in "xyz"]
        angles = _angles(pose["rotation"], 1.0)
        # A yaw in degrees is left as it is, for dataset.convention.
        yaw, up = (angles[2], UP) if abs(angles[2]) > 4 * math.pi else yaw_and_up(angles, "xyz")
        return entry["obj_type"], [*numbers, yaw], up
    if "vertices" in entry:
        corners = np.array(entry["vertices"], float).reshape(8, 3)
        edges = corners[[3, 1, 4]] - corners[0]  # forward, left and up
        sizes, yaw = np.linalg.norm(edges, axis=1), math.atan2(edges[0, 1], edges[0, 0])
        return entry["name"], [*corners.mean(0), *sizes, yaw], edges[2] / (sizes[2] or 1)
    numbers = [*(entry["centroid"][a] for a in "xyz"), *(entry["dimensions"][s] for s in _SIZES)]
    angles = _angles(entry["rotations"], unit)
    return entry["name"], [*numbers, angles[2]], yaw_and_up(angles, "zyx")[1]


def _angles(rotation: Any, unit: float) -> list[float]:
    return [unit * float(a) for a in (rotation.get("x", 0), rotation.get("y", 0), rotation["z"])]


def _rotations(entries: Sequence[Any]) -> Iterator[float]:
    for entry in entries:
        with suppress(AttributeError, KeyError, TypeError, ValueError):
            yield from _angles(entry["rotations"], 1.0)


def _yaw_unit(path: Path) -> float:
    """labelCloud writes 0 to 360 degrees or -pi to pi, and the file does not say which."""
    classes = path.with_name(CLASSES_FILE)
    settings = read_json_value(classes) if classes.is_file() else None
    if isinstance(settings, dict) and (unit := _FORMATS.get(str(settings.get("format")))):
        return unit
    for file in _with_siblings(path):
        with suppress(InputError):
            rotations = list(_rotations(_entries(file, read_json_value(file))))
            if any(abs(value) > 3.15 for value in rotations):
                return _FORMATS["centroid_abs"]
            if any(value < 0 for value in rotations):
                return _FORMATS["centroid_rel"]
    raise InputError(
        f"{path}: the rotations could be degrees or radians. Put labelCloud's {CLASSES_FILE} beside"
        ' it, or one that holds {"format": "centroid_abs"} for degrees or "centroid_rel".'
    )


def _with_siblings(path: Path) -> Iterator[Path]:
    yield path
    yield from path.parent.glob("*.json")
