"""Frames with a model's boxes as their labels, laid out for a labelling tool to open."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np

from pillars.io.cloud import XYZI, Cloud
from pillars.io.files import read_text, short_name, write_json
from pillars.io.labels import Labels, read_labels, supervisely, tools
from pillars.io.pcd import write_pcd
from pillars.structures import Detections

FOLDERS = {
    "sustechpoints": ("lidar", "label"),
    "labelcloud": ("pointclouds", "labels"),
    "supervisely": ("ds0/pointcloud", "ds0/ann"),
}
RECORD = "prelabels.jsonl"
"""The boxes as they were written, a line for each label file, to tell the corrected ones by."""

_UNMOVED = 2e-3  # metres and radians; a tool rounds the boxes when it saves them again


class _Written(msgspec.Struct):
    file: str
    names: list[str]
    boxes: list[list[float]]


class Prelabels:
    """Writes a tool's folder. Call `close` after the last frame."""

    def __init__(self, tool: str, root: Path, class_names: Sequence[str]) -> None:
        self.tool, self.root, self.class_names = tool, root, class_names
        self._project, self._names = supervisely.Project(), set[str]()

    def add(
        self, name: str, cloud: Cloud, found: Detections, origin: np.ndarray, recording: str = ""
    ) -> None:
        """No tool takes map coordinates, so both files are measured from the (3,) `origin`, which
        is then kept in `origins/`."""
        clouds, labels = FOLDERS[self.tool]
        if (flat := short_name(name.replace("/", "__"))) in self._names:  # none looks into folders
            flat += "_" + hashlib.sha256(name.encode()).hexdigest()[:8]
        self._names.add(flat)
        path = Path(clouds, f"{flat}.pcd")
        fields = [field for field in XYZI if field in cloud.fields]
        points = cloud.points[:, [cloud.fields.index(field) for field in fields]]
        write_pcd(self.root / path, points - np.pad(origin, (0, len(fields) - 3)), fields)
        if np.any(origin):
            write_json(self.root / "origins" / f"{flat}.json", origin.tolist())
        found, file = found.moved(-origin), Path(labels, f"{flat}.json")
        if self.tool == "supervisely":
            file = file.with_name(f"{path.name}.json")
            write_json(self.root / file, self._project.annotation(found, recording))
        elif self.tool == "labelcloud":
            write_json(self.root / file, tools.labelcloud_labels(found, path))
        else:
            write_json(self.root / file, tools.sustechpoints_labels(found))
        saved = read_labels(self.root / file)
        written = _Written(file.as_posix(), saved.names, np.round(saved.rows, 4).tolist())
        with (self.root / RECORD).open("ab") as record:
            record.write(msgspec.json.encode(written) + b"\n")

    def close(self) -> None:
        if self.tool == "labelcloud":
            path = self.root / FOLDERS[self.tool][1] / tools.CLASSES_FILE
            write_json(path, tools.labelcloud_classes(self.class_names))
        elif self.tool == "supervisely":
            write_json(self.root / supervisely.META, supervisely.project_meta(self.class_names))
            write_json(self.root / supervisely.KEY_MAP, self._project.key_map)


def uncorrected(record: Path) -> list[Path]:
    """The label files that still hold the boxes that were written."""
    same = []
    for line in read_text(record).splitlines():
        try:
            written = msgspec.json.decode(line, type=_Written)
            if _are_same(written, read_labels(path := record.parent / written.file)):
                same.append(path)
        except (msgspec.DecodeError, OSError, ValueError):  # it is gone, or is reported when read
            continue
    return same


def _are_same(written: _Written, labels: Labels) -> bool:
    if sorted(written.names) != sorted(labels.names):
        return False
    gaps = np.reshape(written.boxes, (-1, 1, 7)) - labels.boxes()
    gaps[..., 6] = np.sin(gaps[..., 6] / 2) * 2
    alike = np.array(written.names, str)[:, None] == np.array(labels.names, str)
    return bool((alike & (np.abs(gaps).max(2) < _UNMOVED)).any(1).all())
