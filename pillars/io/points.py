"""Point files of every kind, read by field name."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pillars.errors import InputError, require_choice
from pillars.io.cloud import XYZI, Cloud, Columns, reading, require_point_count
from pillars.io.files import PathLike
from pillars.io.las import read_las
from pillars.io.pcd import read_pcd
from pillars.io.ply import read_ply

_WITH_NAMES = {".pcd": read_pcd, ".ply": read_ply, ".las": read_las, ".laz": read_las}
SUFFIXES = (".bin", ".npy", *_WITH_NAMES)
NUSCENES_COLUMNS = (*XYZI, "ring")


def read_points(
    path: PathLike,
    fields: Sequence[str] | None = None,
    columns: Sequence[str] | None = None,
    dtype: str = "float32",
) -> np.ndarray:
    """A cloud as (N, len(fields)), without the rows that are not finite or are at (0, 0, 0).
    It is float32, or float64 where that would lose precision, as with map coordinates.

    `fields` defaults to x, y, z and, if the file has it, intensity. `columns` names what a .bin
    or .npy file stores, and `dtype` is a .bin file's. By default they store x, y, z, intensity, or
    `fields` if those go beyond them, and a .pcd.bin file stores nuScenes' five columns.
    """
    path = Path(path).expanduser()
    if columns is None and not is_nuscenes(path):
        columns = XYZI if fields is None or set(fields) <= set(XYZI) else fields
    return Cloud.of(read_columns(path, columns, dtype), path, fields).points


def read_columns(path: Path, columns: Sequence[str] | None, dtype: str = "float32") -> Columns:
    """Everything that a file stores. Without `columns`, a plain .bin file is refused."""
    if not path.is_file():
        raise InputError(f"{path} is not a file.")
    suffix = path.suffix.lower()
    if suffix in _WITH_NAMES:
        return _WITH_NAMES[suffix](path)
    if suffix == ".npy":
        return _read_npy(path, columns or XYZI)
    if suffix != ".bin":
        raise InputError(f"{path} is not a kind of file that Pillars reads: {', '.join(SUFFIXES)}.")
    if not (columns := columns or NUSCENES_COLUMNS * is_nuscenes(path)):
        raise InputError(
            f"{path} does not say what it holds, and that is never guessed. State it, as in"
            " columns=[x,y,z,intensity]; for a dataset, the key is dataset.columns."
        )
    return dict(zip(columns, read_floats(path, columns, dtype).T, strict=True))


def is_nuscenes(path: Path) -> bool:
    return path.name.lower().endswith(".pcd.bin")


def read_floats(path: Path, columns: Sequence[str], dtype: str = "float32") -> np.ndarray:
    """A headerless file as (N, len(columns))."""
    require_whole_rows(path, path.stat().st_size, columns, dtype)
    return np.fromfile(path, np.dtype(dtype).newbyteorder("<")).reshape(-1, len(columns))


def require_whole_rows(
    path: PathLike, size: int, columns: Sequence[str], dtype: str = "float32"
) -> None:
    require_choice("dtype", dtype, ("float16", "float32", "float64"))
    count, rest = divmod(size, np.dtype(dtype).itemsize * len(columns))
    if rest:
        raise InputError(
            f"{path} has {size} bytes, which is not a whole number of points of {len(columns)}"
            f" {dtype} values ({', '.join(columns)}). It is truncated or has another layout:"
            " copy it again, or state its columns."
        )
    require_point_count(path, count)


def _read_npy(path: Path, columns: Sequence[str]) -> Columns:
    # Mapped, so that a false header is refused before any memory is taken.
    with reading(path, ".npy array", EOFError, OverflowError):
        array = np.asarray(np.lib.format.open_memmap(path, "r"))
    if array.dtype.names:
        require_point_count(path, array.size)
        numeric = (name for name in array.dtype.names if array.dtype[name].kind in "fiu")
        return {name: array[name].ravel() for name in numeric}
    if array.ndim != 2 or array.dtype.kind not in "fiu":
        raise InputError(f"{path} must hold (N, D) numbers, not {array.shape} of {array.dtype}.")
    if array.shape[0] in (3, 4, 5) and array.shape[1] > 256:
        raise InputError(f"{path} holds {array.shape} numbers. Transpose it: a row is a point.")
    require_point_count(path, len(array))
    return dict(zip(columns, array.T, strict=False))
