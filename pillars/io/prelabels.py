"""Frames with a model's boxes as their labels, laid out for a labelling tool to open."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pillars.io.cloud import XYZI, Cloud
from pillars.io.files import write_json
from pillars.io.labels import tools
from pillars.io.pcd import write_pcd
from pillars.structures import Detections

FOLDERS = {"sustechpoints": ("lidar", "label"), "labelcloud": ("pointclouds", "labels")}


def write_prelabels(
    tool: str, root: Path, name: str, cloud: Cloud, found: Detections, origin: np.ndarray
) -> None:
    """Neither tool takes map coordinates, so both files are measured from the (3,) `origin`, which
    is then kept in `origins/`."""
    clouds, labels = FOLDERS[tool]
    name = name.replace("/", "__")  # neither looks into folders
    path = Path(clouds, f"{name}.pcd")
    fields = [field for field in XYZI if field in cloud.fields]
    points = cloud.points[:, [cloud.fields.index(field) for field in fields]]
    write_pcd(root / path, points - np.pad(origin, (0, len(fields) - 3)), fields)
    if np.any(origin):
        write_json(root / "origins" / f"{name}.json", origin.tolist())
    found = found.moved(-origin)
    write_json(
        root / labels / f"{name}.json",
        tools.sustechpoints_labels(found)
        if tool == "sustechpoints"
        else tools.labelcloud_labels(found, path),
    )


def write_class_list(tool: str, root: Path, names: Sequence[str]) -> None:
    if tool == "labelcloud":
        write_json(root / FOLDERS[tool][1] / tools.CLASSES_FILE, tools.labelcloud_classes(names))
