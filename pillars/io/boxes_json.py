"""Detections as JSON: frame id -> a list of {"label", "score", "box"}, with "velocity" and
"rotation" where there are any."""

from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path

import msgspec
import numpy as np

from pillars.io.files import atomic_file, read_json
from pillars.structures import Detections

FILE_NAME = "boxes.json"


class _Box(msgspec.Struct, omit_defaults=True):
    label: str
    score: float
    box: tuple[float, float, float, float, float, float, float]
    velocity: tuple[float, float] | None = None
    rotation: tuple[float, float, float, float] | None = None


def write_boxes(
    path: Path, frames: Mapping[str, Detections] | Iterable[tuple[str, Detections]]
) -> None:
    """Frame by frame, a line each. With no frames there is no file."""
    pairs = iter(frames.items() if isinstance(frames, Mapping) else frames)
    if (first := next(pairs, None)) is None:
        return
    with atomic_file(path) as file:
        for number, (name, found) in enumerate(chain([first], pairs)):
            entry = msgspec.json.encode({name: _rows(found)})[1:-1]
            file.write((b",\n" if number else b"{") + entry)
        file.write(b"}\n")


def read_boxes(path: Path) -> dict[str, Detections]:
    frames = read_json(path, dict[str, list[_Box]], f"a {FILE_NAME} file")
    return {name: _detections(rows) for name, rows in frames.items()}


def _rows(found: Detections) -> list[_Box]:
    arrays = found.scores, found.boxes, found.velocity, found.rotations
    columns = (
        [None] * len(found) if a is None else a.astype(float).round(6).tolist() for a in arrays
    )
    return [_Box(*row) for row in zip(found.names, *columns, strict=True)]


def _detections(rows: list[_Box]) -> Detections:
    names, labels = np.unique(np.array([row.label for row in rows], str), return_inverse=True)
    boxes = np.array([row.box for row in rows]).reshape(-1, 7)
    return Detections(boxes, np.array([row.score for row in rows]), labels, tuple(names.tolist()))
