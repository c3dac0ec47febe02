"""Where commands write. No run ever overwrites another."""

import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from pillars.errors import InputError

OUTPUTS = Path("outputs")
_LOCK = ".lock"


@contextmanager
def new_folder(output: str | Path | None, command: str) -> Iterator[Path]:
    """Holds `output`, or a new folder under ./outputs. If nothing is written, none is left."""
    folder = Path(output) if output is not None else _timestamped(command)
    if folder.is_file():
        raise InputError(f"output={folder} is a file. Name a new folder.")
    _require_empty(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with held(folder, patience=0):
        _require_empty(folder)
        try:
            yield folder
        finally:
            with suppress(OSError):
                (folder / _LOCK).unlink()  # from here on, its files keep other runs out
                folder.rmdir()


def require_new(key: str, path: str | Path | None) -> None:
    if path is not None and Path(path).exists():
        raise InputError(f"{key}={path} exists, and is never overwritten. Name a new file.")


@contextmanager
def held(folder: Path, patience: float) -> Iterator[None]:
    lock = FileLock(folder / _LOCK)
    try:
        lock.acquire(timeout=patience)
    except Timeout:
        raise InputError(f"Another run is using {folder}.") from None
    try:
        yield
    finally:
        lock.release()


def _is_empty(folder: Path) -> bool:
    """Apart from what a run leaves if it is killed before its first file is whole."""
    return all(path.name == _LOCK or path.suffix == ".partial" for path in folder.glob("*"))


def _require_empty(folder: Path) -> None:
    if not _is_empty(folder):
        hint = f", or go on with resume={folder}" if (folder / "config.yaml").is_file() else ""
        raise InputError(
            f"output={folder} is not empty, and is never overwritten. Name a new folder{hint}"
        )


def _timestamped(command: str) -> Path:
    name = f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{command}"
    for number in itertools.count(1):
        folder = OUTPUTS.absolute() / (name if number == 1 else f"{name}_{number}")
        with suppress(FileExistsError):
            folder.mkdir(parents=True)
            break
    return folder
