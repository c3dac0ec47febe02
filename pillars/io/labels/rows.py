"""A frame's boxes, checked row by row."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np

from pillars.errors import InputError, InputErrors
from pillars.io.files import read_text

UP = (0.0, 0.0, 1.0)
NO_VALUE = re.compile(r"#(N/[AD]|NV|[\w/]+[!?]|#+)|n/a|nan|null|<na>", re.IGNORECASE)
"""What spreadsheets and data frames write in a cell that has none."""

# KITTI's image regions, and the row that a spreadsheet adds under a table.
_NO_OBJECTS = ("dontcare", "total", "totals", "grand total", "sum")
_MAX_METRES = 1e8  # beyond any map's coordinates


@dataclass(frozen=True)
class Dialect:
    """A format whose files do not say in which of some conventions their boxes are.

    The points decide among the `readings`. The first is taken if they do not, unless it `needs`
    them to. With `any_heading`, a box's length may lie along its x or its y.
    """

    name: str
    readings: tuple[tuple[str, ...], ...] = ((),)
    needs_evidence: bool = False
    any_heading: bool = False


@dataclass
class Labels:
    """A frame's boxes as they were written, and a message for each row that is unusable."""

    names: list[str] = field(default_factory=list)
    rows: list[Sequence[float]] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)  # of the objects; "" where the file has none
    ups: list[Sequence[float]] = field(default_factory=list)  # each box's z axis
    places: list[str] = field(default_factory=list)  # each box's file and line
    problems: list[str] = field(default_factory=list)
    skipped: list[tuple[str, str]] = field(default_factory=list)  # each a reason and a place
    dialect: Dialect | None = None
    split: str = ""  # if the file names the frame's

    @classmethod
    def join(cls, parts: Iterable[Self]) -> Self:
        joined = cls()
        for part in parts:
            for name, value in vars(part).items():
                own = getattr(joined, name)
                setattr(joined, name, own + value if isinstance(own, list) else own or value)
        return joined

    def add(
        self, name: str, box: Sequence[float], place: str, key: Any = "", up: Sequence[float] = UP
    ) -> None:
        """`key` is the object's id."""
        name = " ".join(unicodedata.normalize("NFC", name).replace("\0", "").split())
        if name.lower().rstrip(":") in _NO_OBJECTS:
            self.skipped.append(("are totals or DontCare", place))
        elif not name or NO_VALUE.fullmatch(name):
            self.problems.append(
                f"{place}: the box has no class{f', only {name}' if name else ''}."
            )
        elif not all(abs(value) < _MAX_METRES for value in box) or not math.isfinite(sum(up)):
            self.problems.append(f"{place}: the box has a value that is not finite, or is absurd.")
        elif min(box[3:6]) <= 0:
            self.problems.append(f"{place}: length, width and height must be above zero.")
        else:
            self.names.append(name)
            self.rows.append(box)
            self.ids.append("" if key is None else str(key))
            self.ups.append(up)
            self.places.append(place)

    @contextmanager
    def trying(self, place: str) -> Iterator[None]:
        """Notes the errors of taking one object apart."""
        try:
            yield
        except KeyError as error:
            self.problems.append(f"{place}: it has no {error}.")
        except (AttributeError, IndexError, TypeError, ValueError) as error:
            self.problems.append(f"{place}: it is not a box ({error}).")

    def boxes(self) -> np.ndarray:
        """(M, 7) float64, unless a row was bad."""
        if self.problems:
            raise InputErrors(*self.problems)
        return np.array(self.rows, np.float64).reshape(-1, 7)


def read_json_value(path: Path) -> Any:
    try:
        return msgspec.json.decode(read_text(path))
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path} is not whole JSON: {error}. With no objects, it is [].") from None
