"""Point files of every kind, read by field name."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pillars.errors import InputError
from pillars.io import arrays
from pillars.io.cloud import XYZI, Cloud, Columns
from pillars.io.files import PathLike
from pillars.io.las import LAS_SUFFIXES, read_las
from pillars.io.pcd import read_pcd
from pillars.io.ply import read_ply
from pillars.io.text_points import TEXT_SUFFIXES, read_text_points

_WITH_NAMES = {".pcd": read_pcd, ".ply": read_ply, **dict.fromkeys(LAS_SUFFIXES, read_las)}
SUFFIXES = (".bin", ".npy", ".npz", *_WITH_NAMES, *TEXT_SUFFIXES)
NUSCENES_COLUMNS = (*XYZI, "ring")


def read_points(
    path: PathLike,
    fields: Sequence[str] | None = None,
    columns: Sequence[str] | None = None,
    dtype: str = "float32",
) -> np.ndarray:
    """A cloud as (N, len(fields)), without the rows that are not finite or are at (0, 0, 0).
    It is float32, or float64 where that would lose precision, as with map coordinates. A LAS file
    that states its units is given in metres.

    `fields` defaults to x, y, z and, if the file has it, intensity. `columns` names what a file
    with no header stores, and `dtype` is a .bin file's. By default it stores x, y, z, intensity, or
    `fields` if those go beyond them, and a .pcd.bin file stores nuScenes' five columns.
    """
    path = Path(path).expanduser()
    assumed = XYZI if fields is None or set(fields) <= set(XYZI) else fields
    if assumed is not XYZI and path.suffix.lower() != ".bin":
        columns = columns or assumed
    return Cloud.of(read_columns(path, columns, dtype, assumed), path, fields).points


def read_columns(
    path: Path, columns: Sequence[str] | None, dtype: str = "float32", assumed: Sequence[str] = ()
) -> Columns:
    """Everything that a file stores. If it has no header and no `columns` are stated, it holds the
    `assumed` ones, provided that its values agree. With neither, a plain .bin file is refused."""
    if not path.is_file():
        raise InputError(f"{path} is not a file.")
    suffix = path.suffix.lower()
    if suffix in _WITH_NAMES:
        return _WITH_NAMES[suffix](path)
    if suffix == ".npy":
        return arrays.named_columns(path, arrays.read_npy(path), columns, assumed)
    if suffix == ".npz":
        return arrays.read_npz(path, columns, assumed)
    if suffix in TEXT_SUFFIXES:
        values, header = read_text_points(path)
        return arrays.named_columns(path, values, header or columns, assumed)
    if suffix != ".bin":
        raise InputError(f"{path} is not a kind of file that Pillars reads: {', '.join(SUFFIXES)}.")
    if not (names := columns or columns_by_name(path) or assumed):
        raise InputError(
            f"{path} does not say what it holds, and that is never guessed. State it,"
            f" {arrays.STATE_COLUMNS}"
        )
    rows = arrays.read_floats(path, names, dtype)
    if not columns:
        arrays.require_unscrambled(path, rows)
    return dict(zip(names, rows.T, strict=True))


def columns_by_name(path: Path) -> Sequence[str]:
    """Those of nuScenes' and KITTI raw's files, which their paths give away; or else none."""
    if path.name.lower().endswith(".pcd.bin"):
        return NUSCENES_COLUMNS
    return XYZI if path.parts[-3:-1] == ("velodyne_points", "data") else ()
