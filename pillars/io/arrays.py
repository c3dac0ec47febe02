"""Clouds whose files do not name their columns: raw floats, and numpy's arrays."""

import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pillars.errors import InputError, require_choice
from pillars.io.cloud import MAX_POINTS, XYZI, Columns, reading, require_point_count
from pillars.io.files import PathLike

STATE_COLUMNS = "as in columns=[x,y,z,intensity,ring]; for a dataset, the key is dataset.columns."

_POINT_KEYS = ("points", "xyz", "xyzi", "pointcloud", "point_cloud", "cloud", "lidar", "pc")
_WIDEST = 12  # columns that a raw file is tried with
_SAMPLE = 1680  # values
_ABSURD = 1e8  # metres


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
            " copy it again, or state its columns= and dtype=."
        )
    require_point_count(path, count)


def require_unscrambled(path: Path, rows: np.ndarray) -> None:
    """Refuse (N, D) raw values that show another width or type than they were read with."""
    width, remedy = rows.shape[1], f"State dtype= and columns=, {STATE_COLUMNS}"
    fault = f"{path} does not hold points of {width} {rows.dtype.name} values"
    xyz = np.abs(rows[:: len(rows) // 512 | 1, :3])
    if ((xyz > _ABSURD) & np.isfinite(xyz)).sum() > 0.02 * xyz.size or _spans_decades(xyz[:, :2]):
        raise InputError(f"{fault}: read so, they have absurd coordinates. {remedy}")
    start = max(len(rows) - _SAMPLE // width, 0) // 2
    values = rows[start:].ravel()[:_SAMPLE]
    if len(values) < 10 * _WIDEST:
        return
    # A column's values are alike, so the true width explains the most of their order.
    ranks = [np.searchsorted(np.sort(each), each) for each in (values, np.abs(values))]
    widths = [other for other in range(3, _WIDEST + 1) if rows.size % other == 0]
    shares = {other: sum(_explained(each, other) for each in ranks) / 2 for other in widths}
    enough = shares.get(width, 1) + 0.1 + 2 * _WIDEST / len(values)
    if (best := max(shares.values(), default=0)) > enough:
        other = min(other for other in widths if shares[other] > best - 0.05)
        if other % width or shares[width] < best / 2:  # two sensors' points may alternate
            raise InputError(f"{fault}: its values repeat in a pattern of {other}. {remedy}")


def named_columns(
    path: Path, array: np.ndarray, columns: Sequence[str] | None, assumed: Sequence[str] = ()
) -> Columns:
    """`assumed` serves if no `columns` are stated, unless the array is too wide to be sure of."""
    if array.dtype.names:
        require_point_count(path, array.size)
        numeric = (name for name in array.dtype.names if array.dtype[name].kind in "fiu")
        return {name: array[name].ravel() for name in numeric}
    if array.ndim != 2 or array.dtype.kind not in "fiu":
        raise InputError(f"{path} must hold (N, D) numbers, not {array.shape} of {array.dtype}.")
    count, width = array.shape
    if 3 <= count <= 16 and width > 64:
        raise InputError(
            f"{path} holds {array.shape} numbers, but a row must be a point: neither columns= nor"
            " dtype= can make up for that. Transpose it."
        )
    require_point_count(path, count)
    if not columns and width > 5 and width != len(assumed):
        raise InputError(
            f"{path} has {width} columns and does not name them, so the fourth may be an intensity,"
            f" a colour or a normal. State them all with columns=, {STATE_COLUMNS}"
        )
    return dict(zip(columns or assumed or XYZI, array.T, strict=False))


def read_npy(path: Path) -> np.ndarray:
    # Mapped, so that a false header is refused before any memory is taken.
    with reading(path, ".npy array", EOFError, OverflowError):
        return np.asarray(np.lib.format.open_memmap(path, "r"))


def read_npz(path: Path, columns: Sequence[str] | None, assumed: Sequence[str]) -> Columns:
    """One array of points, or one for each field; or points with further fields beside them."""
    errors = EOFError, MemoryError, OverflowError, zipfile.BadZipFile, zlib.error
    with reading(path, ".npz archive", *errors), path.open("rb") as file:
        archive: Any = np.lib.npyio.NpzFile(file)
        if sum(member.file_size for member in archive.zip.infolist()) > 64 * MAX_POINTS:
            raise InputError(f"{path} unpacks to more than {MAX_POINTS:,} points can take.")
        arrays = {name.lower(): np.asarray(archive[name]) for name in archive.files}
    named: Columns = {}
    if not {"x", "y", "z"} <= arrays.keys():
        tables = [name for name, array in arrays.items() if array.ndim == 2 or array.dtype.names]
        if len(chosen := [name for name in tables if name in _POINT_KEYS] or tables) != 1:
            raise InputError(
                f"{path} holds {', '.join(arrays) or 'nothing'}. Name the cloud's array `points`."
            )
        named = named_columns(path, arrays[chosen[0]], columns, assumed)
    count = np.size(named["x"] if "x" in named else arrays.get("x", ()))
    beside = {n: a.ravel() for n, a in arrays.items() if a.size == count and a.dtype.kind in "fiu"}
    return {**named, **beside}


def _spans_decades(xy: np.ndarray) -> bool:
    """Whether both of (N, 2) distances range as widely as two float16 read as one value do."""
    ordered = np.sort(xy[np.isfinite(xy).all(1) & (xy > 0).all(1)], 0).astype(float)
    tenth = len(ordered) // 10
    return tenth > 3 and bool((ordered[-tenth] > 1e5 * ordered[tenth]).all())


def _explained(values: np.ndarray, width: int) -> float:
    """The share of the values' variance that lies between the columns of such a table."""
    table = values[: len(values) // width * width].reshape(-1, width)
    return float(table.mean(0).var() / (table.var() + 1e-9))
