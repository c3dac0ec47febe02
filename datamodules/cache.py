"""Arrays derived from a dataset: built on first use, keyed by their sources, whole or absent."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from pillars.console import say
from pillars.io.files import atomic_file

VERSION = 2
"""Raise it when the content of any cache changes, so that older ones are not used."""

_SIZES = ".sizes"  # of an entry's files


def digest(*values: Any) -> str:
    text = json.dumps([VERSION, *values], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def stamp(files: Iterable[Path | str]) -> str:
    """Changes whenever one of the files is replaced or edited."""
    stats = ((os.fspath(file), os.stat(file)) for file in files)  # noqa: PTH116
    return digest([f"{name} {stat.st_size} {stat.st_mtime_ns}" for name, stat in stats])


class Arrays:
    """A folder of memory-mapped arrays. It pickles as its path, so workers share the pages."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._open:
            self._open[name] = np.asarray(np.load(self.folder / f"{name}.npy", mmap_mode="r"))
        return self._open[name]

    def __getstate__(self) -> dict[str, Path]:
        return {"folder": self.folder}

    @cached_property
    def _open(self) -> dict[str, np.ndarray]:
        return {}


def cached(folder: Path, build: Callable[[Path], None]) -> Arrays:
    """The arrays in `folder`. If they are not whole, one process builds them and others wait."""
    if not is_whole(folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder.with_name(f"{folder.name}.lock"))
        try:
            lock.acquire(timeout=10)
        except Timeout:
            say(f"Waiting for another process to build {folder}")
            lock.acquire()
        try:
            if not is_whole(folder):
                _build_beside(folder, build)
        finally:
            lock.release()
    return Arrays(folder)


def is_whole(folder: Path) -> bool:
    """Whether an entry is there, and none of its files has been cut short or deleted since."""
    try:
        sizes = json.loads((folder / _SIZES).read_bytes())
        return all((folder / name).stat().st_size == size for name, size in sizes.items())
    except (OSError, ValueError):
        return False


def save_arrays(folder: Path, **arrays: np.ndarray) -> None:
    for name, array in arrays.items():
        with atomic_file(folder / f"{name}.npy") as file:
            np.save(file, array)


def in_threads[T](work: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
    """`map` over all the cores. The work is file reading, zlib and kernels, which free the GIL."""
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 16))
    try:
        yield from pool.map(work, items)
    finally:
        pool.shutdown(cancel_futures=True)


def _build_beside(folder: Path, build: Callable[[Path], None]) -> None:
    partial = folder.with_name(f"{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)  # left by a build that was killed
    partial.mkdir()
    try:
        build(partial)
        sizes = {file.name: file.stat().st_size for file in partial.iterdir()}
        (partial / _SIZES).write_text(json.dumps(sizes))
        shutil.rmtree(folder, ignore_errors=True)
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
