"""Detections as JSON: frame id -> a list of {"label", "score", "box"}, with "velocity",
"rotation" and "id" where there are any."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from pillars.io.files import atomic_file, read_json
from pillars.structures import Detections

FILE_NAME = "boxes.json"

_END = b"}\n"


class _Box(msgspec.Struct, omit_defaults=True):
    label: str
    score: float
    box: tuple[float, float, float, float, float, float, float]
    velocity: tuple[float, float] | None = None
    rotation: tuple[float, float, float, float] | None = None
    id: int | None = None


def write_boxes(path: Path, frames: Mapping[str, Detections]) -> None:
    """A line for each frame."""
    with atomic_file(path) as file:
        file.write(b"{" + b",\n".join(_entry(*frame) for frame in frames.items()) + _END)


def append_boxes(path: Path, name: str, found: Detections) -> None:
    """Add a frame. The file is whole after each call, even one that finds the disk full, so the
    boxes so far outlive the process."""
    if not path.exists():
        write_boxes(path, {name: found})
        return
    with path.open("r+b", buffering=0) as file:
        end, rest = file.seek(-len(_END), 2), b",\n" + _entry(name, found) + _END
        try:
            while rest:
                rest = rest[file.write(rest) :]
        except OSError as error:
            raise OSError(error.errno, f"Could not add to {path}: {error.strerror}") from error
        finally:
            if rest:
                file.truncate(file.seek(end) + len(_END))
                file.write(_END)


def read_boxes(path: Path) -> dict[str, Detections]:
    frames = read_json(path, dict[str, list[_Box]], f"a {FILE_NAME} file")
    return {name: _detections(rows) for name, rows in frames.items()}


def _entry(name: str, found: Detections) -> bytes:
    arrays = found.scores, found.boxes, found.velocity, found.rotations
    nothing = [None] * len(found)
    columns = [nothing if a is None else a.astype(float).round(6).tolist() for a in arrays]
    columns.append(nothing if found.ids is None else found.ids.tolist())
    rows: list[Any] = list(zip(found.names, *columns, strict=True))
    return msgspec.json.encode({name: [_Box(*row) for row in rows]})[1:-1]


def _detections(rows: list[_Box]) -> Detections:
    def optional(key: str) -> np.ndarray | None:
        values = [getattr(row, key) for row in rows]
        return np.array(values) if rows and None not in values else None

    names, labels = np.unique(np.array([row.label for row in rows], str), return_inverse=True)
    boxes = np.array([row.box for row in rows]).reshape(-1, 7)
    scores = np.array([row.score for row in rows])
    more = map(optional, ("velocity", "rotation", "id"))
    return Detections(boxes, scores, labels, tuple(names.tolist()), *more)
