"""A run's learning curves, as JSON."""

from pathlib import Path

import msgspec

from pillars.io.files import atomic_file, read_json

Curves = dict[str, dict[int, float | None]]
"""For `loss` and for `score`, the value at each of some steps; None if it was not finite."""

_FILE_NAME = "history.json"


def read_curves(folder: Path) -> Curves:
    if not (path := folder / _FILE_NAME).is_file():
        return {"loss": {}, "score": {}}
    return read_json(path, Curves, "a run's history")


def write_curves(folder: Path, curves: Curves) -> None:
    with atomic_file(folder / _FILE_NAME) as file:
        file.write(msgspec.json.encode(curves))
