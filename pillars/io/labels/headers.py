"""What people call the columns of a table of boxes."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Any, Self

BOX_COLUMNS = ("x", "y", "z", "length", "width", "height", "yaw")

_PLACES = ("c", "center", "centre", "centroid", "pos", "position", "loc", "location", "t")
# Titles are compared without case, spaces and punctuation. Three columns come from one family.
_POSITIONS = [
    ("x", "y", "z"),
    *(tuple(place + axis for axis in "xyz") for place in _PLACES),
    *(tuple(axis + place for axis in "xyz") for place in _PLACES),
]
_SIZES = [
    BOX_COLUMNS[3:6],
    ("l", "w", "h"),
    *(
        tuple(form.format(a) for a in "xyz")
        for form in ("d{}", "size{}", "{}size", "scale{}", "dim{}")
    ),
]
# Where a table has several, the earliest is taken.
_SPELLINGS = {
    "yaw": "yaw yawangle heading headingangle rotationz rotz rz theta psi rotation"
    " orientation angle",
    "class": "classname categoryname class category label objectclass objclass labelname cls"
    " objectlabel objectcategory objecttype objtype type name classid categoryid labelid typeid",
    "frame": "filename file cloud scan framename frame frameid frameindex frameidx framenumber",
    "scene": "scene scenename sceneid sequence sequencename sequenceid seq drive recording episode",
    "id": "trackid objectid objid instanceid uuid id",
    "split": "split subset",
}
_VAGUE_CLASSES = ("type", "name")
_UNITS = {
    **dict.fromkeys(["m", "metres", "meters", "rad", "radians"], 1.0),
    **dict.fromkeys(["deg", "degrees", "°"], math.pi / 180),
    **{"cm": 0.01, "mm": 0.001, "ft": 0.3048},
}


@dataclass(frozen=True)
class Header:
    size: int
    box: Sequence[int]  # where each of BOX_COLUMNS stands
    factors: Sequence[float]  # to metres and radians
    name: int
    others: dict[str, int]  # where the frame, scene, id and split stand, of those that it has

    @classmethod
    @lru_cache(maxsize=64)  # a dataset's files share theirs
    def of(cls, cells: tuple[str, ...]) -> Self | None:
        """None if the row is no header. It raises ValueError for one that cannot be used."""
        titles, units = zip(*map(_title_and_unit, cells), strict=True)
        known = {title for family in (*_POSITIONS, *_SIZES) for title in family}
        if len(known.intersection(titles)) < 3 or len(cells) < 6:
            return None
        found = {
            column: next((titles.index(s) for s in spellings.split() if s in titles), None)
            for column, spellings in _SPELLINGS.items()
        }
        if (name := found["class"]) is None or titles[name] in _VAGUE_CLASSES:
            found["class"] = name = next(_likely_classes(titles), name)
        places = [*_three(_POSITIONS, titles, cells), *_three(_SIZES, titles, cells), found["yaw"]]
        box = [place for place in places if place is not None]
        if len(box) < 7 or name is None:
            pairs = zip((*BOX_COLUMNS, "class"), (*places, name), strict=True)
            missing = [column for column, place in pairs if place is None]
            raise ValueError(f"the header has no column named {', '.join(missing)}.")
        if twice := [cells[p] for p in (*box, name) if titles.count(titles[p]) > 1]:
            raise ValueError(f"the header has two columns named {twice[0]}.")
        if unknown := [units[p] for p in box if units[p] not in _UNITS]:
            raise ValueError(f"the unit {unknown[0]} is not one of {', '.join(_UNITS)}.")
        others = {k: p for k in ("frame", "scene", "id", "split") if (p := found[k]) is not None}
        return cls(len(cells), box, [_UNITS[units[p]] for p in box], name, others)


def _three(
    families: Sequence[Sequence[str]], titles: Sequence[str], cells: Sequence[str]
) -> list[int | None]:
    """The columns of the one whole family, such as cx, cy, cz beside an image's x and y. With no
    whole one, the spellings may be mixed."""
    options: list[list[Any]] = [
        [titles.index(title) for title in family]
        for family in families
        if set(family) <= set(titles)
    ]
    if not options:
        by_axis = zip(*families, strict=True)
        choices: list[Any] = [[titles.index(t) for t in axis if t in titles] for axis in by_axis]
        options = list(map(list, product(*(own or [None] for own in choices))))
    if len(options) > 1:
        first, second = ([cells[p] for p in option if p is not None] for option in options[:2])
        raise ValueError(
            f"the header has both {', '.join(first)} and {', '.join(second)}. Rename the columns"
            " that are not the 3D box's."
        )
    return options[0]


def _likely_classes(titles: Sequence[str]) -> Iterator[int]:
    for place, title in enumerate(titles):
        if re.search(r"(class|category|label)(name)?$", title):
            yield place


def _title_and_unit(cell: str) -> tuple[str, str]:
    title, unit = cell.lower(), "m"
    known = "|".join(_UNITS)
    if parts := re.fullmatch(rf"(.+?)\s*[(\[](.+)[)\]]|(.+)[ _/]({known})", title):
        title, unit = (part for part in parts.groups() if part)
    return re.sub(r"[\W_]", "", title), unit
