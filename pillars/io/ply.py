"""The vertices of a PLY file, through trimesh."""

import re
from pathlib import Path

import numpy as np

from pillars.errors import InputError
from pillars.io.cloud import Columns, reading, require_point_count

_HEADER_BYTES = 65536


def read_ply(path: Path) -> Columns:
    from trimesh.exchange.ply import load_ply

    with path.open("rb") as file:
        claim = re.search(rb"(?m)^element\s+vertex\s+(\d{1,30})\s", file.read(_HEADER_BYTES))
        if claim is None:
            raise InputError(f"{path} is not a PLY file with vertices. Export it again.")
        require_point_count(path, count := int(claim[1]))
        file.seek(0)
        with reading(path, f"PLY file of {count:,} points"):
            loaded = load_ply(file, fix_texture=False, skip_materials=True)
            vertex = loaded["metadata"]["_ply_raw"]["vertex"]
            names = [name for name, kind in vertex["properties"].items() if "," not in kind]
            columns = {name: np.ravel(vertex["data"][name] if count else []) for name in names}
            if any(len(column) != count or column.dtype == object for column in columns.values()):
                raise ValueError("rows are missing or cut short")
    return columns
