"""The vertices of a PLY file. Its other elements, such as faces or a camera, are not read."""

from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from pillars.io.cloud import Columns, reading, require_point_count

_ORDERS = {"binary_little_endian": "<", "binary_big_endian": ">", "ascii": "="}
_TYPES = {
    **{"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2"},
    **{"int": "i4", "uint": "u4", "float": "f4", "double": "f8"},
}
_MOST_HEADER_LINES = 10_000


@dataclass
class _Element:
    name: str
    count: int
    properties: list[list[str]] = field(default_factory=list)  # each a type and a name

    def dtype(self, order: Any) -> np.dtype:
        if any(words[0] == "list" for words in self.properties):
            raise ValueError(f"its {self.name} has a list, which only faces may")
        types = [np.dtype(_TYPES.get(kind, kind)) for kind, *_ in self.properties]
        return np.dtype([(f"f{n}", kind.newbyteorder(order)) for n, kind in enumerate(types)])


def read_ply(path: Path) -> Columns:
    with path.open("rb") as file:
        with reading(path, "PLY file"):
            form, elements = _read_header(file)
            order = _ORDERS[form]
        *earlier, vertex = elements
        require_point_count(path, vertex.count)
        with reading(path, f"PLY file of {vertex.count:,} points", OverflowError):
            layout = vertex.dtype(order)
            if not vertex.count:
                rows = np.zeros(0, layout)
            elif form == "ascii":
                skipped = sum(element.count for element in earlier)
                lines = islice(filter(bytes.strip, file), skipped, skipped + vertex.count)
                rows = np.loadtxt(lines, [(name, "f8") for name in layout.names or ()], ndmin=1)
            else:
                file.seek(sum(e.count * e.dtype(order).itemsize for e in earlier if e.count), 1)
                rows = np.frombuffer(file.read(), layout, vertex.count)
            if len(rows) != vertex.count:
                raise ValueError("rows are missing")
    return {words[-1]: rows[f"f{number}"] for number, words in enumerate(vertex.properties)}


def _read_header(file: BinaryIO) -> tuple[str, list[_Element]]:
    """-> the format, and the elements up to the vertices."""
    form, elements = "", list[_Element]()
    for line in islice(file, _MOST_HEADER_LINES):
        match line.decode("latin-1").lower().split():
            case ["format", name, *_]:
                form = name
            case ["element", name, count]:
                elements.append(_Element(name, int(count)))
            case ["property", *words]:
                elements[-1].properties.append(words)
            case ["end_header"]:
                if "vertex" not in (names := [element.name for element in elements]):
                    raise ValueError("it has no vertices")
                return form, elements[: names.index("vertex") + 1]
    raise ValueError("its header has no end")
