"""Point files: headerless .bin, .npy and .pcd."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pillars.errors import InputError
from pillars.io.files import PathLike
from pillars.io.pcd import read_pcd

SUFFIXES = (".bin", ".npy", ".pcd")
XYZI = ("x", "y", "z", "intensity")
NUSCENES_COLUMNS = (*XYZI, "ring")


def read_points(
    path: PathLike, fields: Sequence[str] | None = None, columns: Sequence[str] | None = None
) -> np.ndarray:
    """A cloud as (N, len(fields)) float32, without the rows that are not finite.

    `fields` defaults to x, y, z and, if the file has it, intensity. `columns` names what a .bin
    or .npy file stores. By default a .bin file stores x, y, z, intensity, or `fields` if those
    go beyond them, and a .pcd.bin file stores nuScenes' five columns.
    """
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"{path} is not a file.")
    suffix = path.suffix.lower()
    if path.name.lower().endswith(".pcd.bin"):
        columns = columns or NUSCENES_COLUMNS
    if columns is None:
        columns = XYZI if fields is None or set(fields) <= set(XYZI) else fields
    if suffix == ".pcd":
        stored = read_pcd(path)
    elif suffix == ".npy":
        stored = dict(zip(columns, _read_npy(path).T, strict=False))
    elif suffix == ".bin":
        stored = dict(zip(columns, read_floats(path, columns).T, strict=True))
    else:
        raise InputError(f"{path} is not a kind of file that Pillars reads: {', '.join(SUFFIXES)}.")

    if fields is None:
        fields = XYZI if "intensity" in stored else XYZI[:3]
    if missing := [name for name in fields if name.lower() not in stored]:
        raise InputError(f"{path} has no {', '.join(missing)}. It holds {', '.join(stored)}.")
    return finite_rows(np.stack([stored[name.lower()] for name in fields], 1).astype(np.float32))


def read_floats(path: Path, columns: Sequence[str]) -> np.ndarray:
    """A headerless file as (N, len(columns)) float32."""
    raw = np.fromfile(path, np.uint8)
    require_whole_rows(path, len(raw), columns)
    return raw.view("<f4").reshape(-1, len(columns))


def require_whole_rows(path: PathLike, size: int, columns: Sequence[str]) -> None:
    if size % (4 * len(columns)):
        raise InputError(
            f"{path} has {size} bytes, which is not a whole number of points of {len(columns)}"
            f" float32 values ({', '.join(columns)}). It is truncated or has another layout:"
            " copy it again, or state its columns."
        )


def finite_rows(points: np.ndarray) -> np.ndarray:
    finite = np.isfinite(points)
    return points if finite.all() else points[finite.all(1)]


def _read_npy(path: Path) -> np.ndarray:
    try:
        array = np.load(path, allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is not a whole .npy array: {error}") from None
    if array.ndim != 2 or array.dtype.kind not in "fiu":
        raise InputError(f"{path} must hold (N, D) numbers, not {array.shape} of {array.dtype}.")
    return array
