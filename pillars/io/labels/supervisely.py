"""Supervisely's point cloud projects and episodes, which CVAT writes and reads too.

A Supervisely box points along its y axis, so its dimensions are width, length and height. CVAT
stores its own boxes unchanged, and those may point along either axis.
"""

import math
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pillars.errors import MALFORMED, reported_as
from pillars.io.labels.angles import box_axes, by_axis, xyz_angles, yaw_and_up
from pillars.io.labels.rows import Dialect, Labels, read_json_value
from pillars.palette import class_colours
from pillars.structures import Detections

FRAME_MAP, META, KEY_MAP = "frame_pointcloud_map.json", "meta.json", "key_id_map.json"
CVAT = Dialect("CVAT's Supervisely export", any_heading=True)

_CUBOID = "cuboid_3d"
_QUARTER_TURN = np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1]])  # to a box whose y is ahead


def is_episode(path: Path) -> bool:
    return path.name.lower() == "annotation.json"


def read_cloud(path: Path, content: Any) -> Labels:
    with reported_as(f"{path} is not a Supervisely annotation", *MALFORMED):
        return _labels(content["figures"], _objects(content), str(path))


def read_episode(path: Path) -> dict[str, Labels]:
    """By the cloud's file name. A frame with no figure has no objects."""
    if not (map_file := path.with_name(FRAME_MAP)).is_file():
        map_file = path.with_name(FRAME_MAP.upper())
    faults = (*MALFORMED, AttributeError, FileNotFoundError)
    with reported_as(f"{path} is not a Supervisely episode with its {FRAME_MAP}", *faults):
        content, files = read_json_value(path), read_json_value(map_file)
        (content,) = content if isinstance(content, list) else [content]
        objects = _objects(content)
        figures: dict[str, list[Any]] = {index: [] for index in files}
        for frame in content["frames"]:
            figures.setdefault(str(frame["index"]), []).extend(frame["figures"])
        return {
            str(files.get(index, f"frame {index}")): _labels(own, objects, f"{path}, frame {index}")
            for index, own in figures.items()
        }


class Project:
    """Pre-labels, a cloud at a time. CVAT needs a number for each key, in `key_map`."""

    def __init__(self) -> None:
        self.key_map: dict[str, dict[str, int]] = {
            kind: {} for kind in ("tags", "objects", "figures", "videos")
        }
        self._tracks: dict[tuple[str, int], str] = {}

    def annotation(self, found: Detections, recording: str) -> dict[str, Any]:
        angles = xyz_angles(box_axes(found) @ _QUARTER_TURN)
        rows = np.column_stack([found.boxes[:, [0, 1, 2, 4, 3, 5]], angles]).round(4) + 0.0
        objects, figures = [], []
        for number, (name, row) in enumerate(zip(found.names, rows.tolist(), strict=True)):
            if found.ids is None:
                key = self._key("objects")
            elif (key := self._tracks.get(track := (recording, int(found.ids[number])), "")) == "":
                key = self._tracks[track] = self._key("objects")
            objects.append({"key": key, "classTitle": name, "tags": []})
            parts = {"position": row[:3], "rotation": row[6:], "dimensions": row[3:6]}
            geometry = {part: by_axis(values) for part, values in parts.items()}
            keys = {"key": self._key("figures"), "objectKey": key}
            figures.append(keys | {"geometryType": _CUBOID, "geometry": geometry})
        own = {"description": "", "key": self._key("videos"), "tags": []}
        return own | {"objects": objects, "figures": figures}

    def _key(self, kind: str) -> str:
        key = uuid.uuid4().hex
        self.key_map[kind][key] = len(self.key_map[kind])
        return key


def project_meta(names: Sequence[str]) -> dict[str, Any]:
    classes = [
        {"title": name, "shape": _CUBOID, "color": colour, "geometry_config": {}}
        for name, colour in zip(names, class_colours(names), strict=True)
    ]
    return {"classes": classes, "tags": [], "projectType": "point_clouds"}


def _objects(content: Any) -> dict[Any, Any]:
    """By key, and by the number that figures from the server refer to instead."""
    return {o[kind]: o for o in content["objects"] for kind in ("key", "id") if kind in o}


def _labels(figures: Sequence[Any], objects: Mapping[Any, Any], source: str) -> Labels:
    by_cvat = any("figures" in each for each in objects.values())  # only its exporter adds that
    labels = Labels(dialect=CVAT if by_cvat else None)
    for number, figure in enumerate(figures, 1):
        with labels.trying(place := f"{source}, figure {number}"):
            if figure.get("geometryType", _CUBOID) != _CUBOID:
                labels.skipped.append(("are no cuboids", place))
                continue
            position, angles, (x, y, height) = (
                [float(figure["geometry"][part][axis]) for axis in "xyz"]
                for part in ("position", "rotation", "dimensions")
            )
            if not math.isfinite(sum(angles)):
                raise ValueError("its rotation is not finite")
            yaw, up = yaw_and_up(angles, "xyz", ahead=0 if by_cvat else 1)
            box = [*position, *((x, y) if by_cvat else (y, x)), height, yaw]
            key = figure["objectKey"] if "objectKey" in figure else figure["objectId"]
            if key not in objects:
                raise ValueError(f"its object, {key}, is not listed")
            labels.add(str(objects[key]["classTitle"]), box, place, key, up)
    return labels
