"""One colour for each class, in every picture, page and label file."""

import zlib
from collections.abc import Sequence

CLASS_COLOURS = (
    *("#38bdf8", "#fbbf24", "#4ade80", "#e879f9", "#fb923c"),
    *("#2dd4bf", "#a78bfa", "#d9f99d", "#f9a8d4", "#c9a27e"),
)
_USUAL = (
    "car vehicle",
    "pedestrian person",
    "cyclist bicycle",
    "truck",
    "bus",
    "motorcycle motorbike",
    "traffic_cone sign",
    "trailer",
    "barrier",
    "construction_vehicle van",
)
_PLACES = {name: place for place, names in enumerate(_USUAL) for name in names.split()}


def class_colours(names: Sequence[str]) -> list[str]:
    """A class's colour follows from its name, whatever the order of the list. If another class has
    that colour, it gets the next that is free."""
    count, places = len(CLASS_COLOURS), dict[str, int]()
    for name in sorted({name.lower() for name in names}, key=lambda n: (n not in _PLACES, n)):
        first = _PLACES.get(name, zlib.crc32(name.encode(errors="replace")))
        free = (p % count for p in range(first, first + count) if p % count not in places.values())
        places[name] = next(free, first % count)
    return [CLASS_COLOURS[places[name.lower()]] for name in names]
