"""The JSON of two labelling tools, SUSTechPOINTS and labelCloud.

A tilted box is read as its centre, its size and the direction of its length seen along z.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from pillars.errors import InputError
from pillars.geometry.poses import rotation_matrices, yaw_quaternions
from pillars.io.files import read_text
from pillars.io.labels.rows import Labels
from pillars.structures import Detections

CLASSES_FILE = "_classes.json"
"""labelCloud's, beside the labels. It says whether rotations are in degrees."""

_SIZES = ("length", "width", "height")
_FORMATS = {"centroid_abs": math.pi / 180, "centroid_rel": 1.0}
_COLOURS = ("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#e377c2", "#bcbd22", "#17becf")


def read_tool_labels(path: Path) -> Labels:
    entries, labels = _entries(path), Labels()
    unit = _yaw_unit(path) if any(_rotations(entries)) else 1.0
    for number, entry in enumerate(entries, 1):
        place = f"{path}, object {number}"
        try:
            name, box = _box(entry, unit)
            labels.add("" if name is None else str(name), list(map(float, box)), place)
        except KeyError as error:
            labels.problems.append(f"{place}: it has no {error}.")
        except (AttributeError, IndexError, TypeError, ValueError) as error:
            labels.problems.append(f"{place}: it is not a box ({error}).")
    return labels


def sustechpoints_labels(found: Detections) -> list[dict[str, Any]]:
    """Its angles compose as Rx Ry Rz."""
    m = _matrices(found)
    turns = [
        -np.arctan2(m[:, 1, 2], m[:, 2, 2]),
        np.arcsin(m[:, 0, 2]),
        -np.arctan2(m[:, 0, 1], m[:, 0, 0]),
    ]
    rows = np.column_stack([found.boxes[:, :6], *turns]).round(4) + 0.0  # and no -0.0
    poses = (
        {"position": _xyz(r[:3]), "scale": _xyz(r[3:6]), "rotation": _xyz(r[6:])}
        for r in rows.tolist()
    )
    pairs = zip(found.names, poses, strict=True)
    return [{"psr": pose, "obj_type": name, "obj_id": ""} for name, pose in pairs]


def labelcloud_labels(found: Detections, cloud: Path) -> dict[str, Any]:
    """Its angles are in degrees, and compose as Rz Ry Rx."""
    m = _matrices(found)
    turns = [np.arctan2(m[:, 2, 1], m[:, 2, 2]), -np.arcsin(m[:, 2, 0]), found.boxes[:, 6]]
    degrees = np.degrees(np.column_stack(turns)).round(3) % 360
    rows = np.column_stack([found.boxes[:, :6].astype(float).round(4), degrees.round(3)])
    objects = [
        {
            "name": name,
            "centroid": _xyz(row[:3]),
            "dimensions": dict(zip(_SIZES, row[3:6], strict=True)),
            "rotations": _xyz(row[6:]),
        }
        for name, row in zip(found.names, rows.tolist(), strict=True)
    ]
    place = {"folder": cloud.parent.name, "filename": cloud.name, "path": cloud.as_posix()}
    return place | {"objects": objects}


def labelcloud_classes(names: Sequence[str]) -> dict[str, Any]:
    classes = [
        {"name": name, "id": number, "color": _COLOURS[number % len(_COLOURS)]}
        for number, name in enumerate(names)
    ]
    return {"classes": classes, "default": 0, "type": "object_detection", "format": "centroid_abs"}


def _matrices(found: Detections) -> np.ndarray:
    """(M, 3, 3) from each box's axes to the cloud's."""
    turns = yaw_quaternions(found.boxes[:, 6]) if found.rotations is None else found.rotations
    return rotation_matrices(turns.astype(float))


def _sustechpoints_yaw(rotation: dict[str, Any]) -> float:
    x, y, z = float(rotation.get("x", 0)), float(rotation.get("y", 0)), float(rotation["z"])
    if not (x or y) or abs(z) > 2 * math.pi:  # the second may be in degrees
        return z
    ahead = math.cos(y) * math.cos(z)
    left = math.cos(x) * math.sin(z) + math.sin(x) * math.sin(y) * math.cos(z)
    return math.atan2(left, ahead)


def _xyz(values: Sequence[float]) -> dict[str, float]:
    return dict(zip("xyz", values, strict=True))


def _decode(path: Path) -> Any:
    try:
        return msgspec.json.decode(read_text(path))
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path} is not whole JSON: {error}. With no objects, it is [].") from None


def _entries(path: Path) -> list[Any]:
    content = _decode(path)
    if isinstance(content, dict):
        content = content.get("objects", content.get("objs"))
    if not isinstance(content, list):
        raise InputError(f"{path} is not a label file of SUSTechPOINTS or labelCloud.")
    return content


def _box(entry: Any, unit: float) -> tuple[Any, list[Any]]:
    if "psr" in entry or "obj_type" in entry:
        pose = entry["psr"]
        numbers = [pose[part][axis] for part in ("position", "scale") for axis in "xyz"]
        return entry["obj_type"], [*numbers, _sustechpoints_yaw(pose["rotation"])]
    if "vertices" in entry:
        corners = np.array(entry["vertices"], float).reshape(8, 3)
        edges = corners[[3, 1, 4]] - corners[0]  # forward, left and up
        yaw = math.atan2(edges[0, 1], edges[0, 0])
        return entry["name"], [*corners.mean(0), *np.linalg.norm(edges, axis=1), yaw]
    numbers = [*(entry["centroid"][a] for a in "xyz"), *(entry["dimensions"][s] for s in _SIZES)]
    return entry["name"], [*numbers, float(entry["rotations"]["z"]) * unit]


def _rotations(entries: Sequence[Any]) -> Iterator[float]:
    for entry in entries:
        with suppress(KeyError, TypeError, ValueError):
            yield float(entry["rotations"]["z"])


def _yaw_unit(path: Path) -> float:
    """labelCloud writes 0 to 360 degrees or -pi to pi, and the file does not say which."""
    classes = path.with_name(CLASSES_FILE)
    settings = _decode(classes) if classes.is_file() else None
    if isinstance(settings, dict) and (unit := _FORMATS.get(str(settings.get("format")))):
        return unit
    for file in _with_siblings(path):
        with suppress(InputError):
            rotations = list(_rotations(_entries(file)))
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
