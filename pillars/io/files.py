"""Reading text, and writing files so that they are whole or absent."""

import json
import os
import zipfile
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib import resources
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import platformdirs

from pillars.errors import InputError, reported_as

PathLike = str | os.PathLike[str]

_LONGEST_NAME = 200  # bytes, of the 255 that file systems allow

SIMULATED_MARK = "SIMULATED.txt"
"""A file of this name in a dataset's root marks its scores as simulated."""


def absolute(path: Any) -> Path:
    return Path(str(path)).expanduser().absolute()


def short_name(name: str) -> str:
    """A frame's name, cut so that with a suffix it is still a file's."""
    *folders, last = name.split("/")
    if len(encoded := last.encode()) > _LONGEST_NAME:
        start = encoded[: _LONGEST_NAME - 9].decode(errors="ignore")
        last = f"{start}_{zlib.crc32(encoded):08x}"
    return "/".join([*folders, last])


def cache_folder(chosen: str | None) -> Path:
    return absolute(chosen or platformdirs.user_cache_dir("pillars"))


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """Replaces `path` only once the new content is on the disk. One writer at a time."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, f"Could not write {path}: {error.strerror}") from error
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_file(path) as file:
        file.write(text.encode(errors="backslashreplace"))  # a file's name may not be Unicode


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=1, ensure_ascii=False) + "\n")


def write_zip(path: Path, files: Mapping[str, bytes]) -> None:
    with atomic_file(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)


def with_any_suffix(folder: Path, stem: str, suffixes: Iterable[str]) -> Path | None:
    """The first such file that exists."""
    start = f"{folder}{os.sep}{stem}"  # a Path for each would take longer than the disk does
    present = (end for end in suffixes if os.path.isfile(start + end))  # noqa: PTH113
    return next((folder / (stem + end) for end in present), None)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None


def read_json(path: Path, schema: Any, kind: str, remedy: str = "") -> Any:
    """`kind` says what the file should have been."""
    errors = msgspec.DecodeError, UnicodeDecodeError, RecursionError
    with reported_as(f"{path} is not {kind}", *errors, remedy=remedy):
        return msgspec.json.decode(path.read_bytes().removeprefix(BOM_UTF8), type=schema)


def read_rows(path: Path) -> list[tuple[int, list[str]]]:
    """The line number and the words of each line that is not blank."""
    lines = enumerate(read_text(path).splitlines(), 1)
    return [(number, words) for number, line in lines if (words := line.split())]


def official_split(name: str) -> list[str]:
    """A published list of frames or scenes, such as `kitti_val`."""
    return (resources.files("pillars.io") / "splits" / f"{name}.txt").read_text().split()


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
