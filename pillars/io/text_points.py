"""Clouds as text, a point to a line: .xyz, .pts, .asc, and tables of points."""

import io
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from pillars.errors import InputError
from pillars.io.cloud import reading, require_point_count
from pillars.io.files import read_text

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
"""These may hold labels instead."""
TEXT_SUFFIXES = (".xyz", ".pts", ".asc", *TABLE_SUFFIXES)

_HEAD = 4096  # characters, in which the first point must lie
_LARGE = 2**15  # bytes; more than one frame's boxes take
_MOST_BYTES = 2**31
_FIELDS = ("x", "y", "z", "intensity")  # text in one of these is a fault
_NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
# ParaView's, as VeloView and LidarView save them, and the like.
_AXIS = re.compile(
    r"(?:points?(?:_m_xyz)?:([012]))|(?:(?:ori|pos|point)[_.]?)?([xyz])(?: ?[(\[]m[)\]])?"
)
_OF_BOXES = re.compile(
    r"length|width|yaw|heading|theta|^d[xy]$|^[lw]$|^(size|scale|dim|rot)|^q[wx]$"
)
_OF_CLASSES = re.compile(r"^(class|label|category|type)(_?name)?$")


@dataclass(frozen=True)
class _Table:
    start: int  # the line of its first point
    separator: str | None
    width: int
    names: list[str] | None
    words: list[int]  # the columns of text, such as remarks

    @classmethod
    def of(cls, head: str) -> Self | None:
        """Under a header, the points start at the first line with a number in most cells."""
        lines = head.split("\n")
        for start, line in enumerate(lines):
            for separator in (";", "\t", None, ","):
                if len(cells := _cells(line, separator)) < 3:
                    continue
                words = [n for n, cell in enumerate(cells) if not _NUMBER.fullmatch(cell)]
                if 2 * len(words) > len(cells):
                    continue
                names = _names(lines[:start], separator)
                if not words or len(names or ()) == len(cells):
                    return cls(start, separator, len(cells), names, words)
        return None


def holds_points(path: Path) -> bool:
    """Whether a table is a cloud, rather than labels, poses or a list."""
    with suppress(OSError):
        is_large = path.stat().st_size > _LARGE
        if not is_large and path.suffix.lower() == ".txt":
            return False
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            if (table := _Table.of(file.read(_HEAD))) is None:
                return False
        if table.words and not is_large:
            return False
        if table.names is None:
            return table.width <= (7 if is_large else 6)
        has_class = any(map(_OF_CLASSES.search, table.names))
        return not any(map(_OF_BOXES.search, table.names)) and (is_large or not has_class)
    return False


def read_text_points(path: Path) -> tuple[np.ndarray, Sequence[str] | None]:
    """-> (N, D) values, and the names in the header if there is one."""
    if path.stat().st_size > _MOST_BYTES:
        raise InputError(f"{path} is over 2 GB of text. Cut it into tiles, or save it as LAZ.")
    text = read_text(path).replace("\N{MINUS SIGN}", "-")
    if not text.strip():
        return np.zeros((0, 4)), None
    if (table := _Table.of(text[:_HEAD])) is None:
        raise InputError(f"{path} does not start with points: lines of three or more numbers.")
    body = text.split("\n", table.start)[-1].replace('"', "")
    if table.separator != ",":
        body = body.replace(",", ".")
    if table.names is not None and len(table.names) != table.width:
        raise InputError(f"{path} has {len(table.names)} titles for {table.width} columns.")
    words = [n for n in table.words if table.names and table.names[n] not in _FIELDS]
    used = [n for n in range(table.width) if n not in words]
    if not words:  # with spaces for separators, a spreadsheet's empty rows and last cells vanish
        body = body.replace(table.separator or " ", " ")
    columns: Any = {"delimiter": table.separator, "usecols": used} if words else {}
    with reading(path, "table of points"):
        values = np.loadtxt(io.StringIO(body), ndmin=2, **columns)
    require_point_count(path, len(values))
    return values, table.names and [table.names[n] for n in used]


def _cells(line: str, separator: str | None) -> list[str]:
    cells = (cell.strip().strip('"') for cell in line.split(separator))
    return [cell for cell in cells if cell]


def _names(above: Sequence[str], separator: str | None) -> list[str] | None:
    for line in reversed(above):
        names = [_usual(cell.lower()) for cell in _cells(line.lstrip("/# "), separator)]
        if {"x", "y", "z"} <= set(names):
            return names
    return None


def _usual(name: str) -> str:
    if axis := _AXIS.fullmatch(name):
        return axis[2] or "xyz"[int(axis[1])]
    return name
