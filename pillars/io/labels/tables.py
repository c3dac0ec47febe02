"""Boxes as rows of text: CSV with a header, OpenPCDet's seven numbers and a class, or
labelCloud's KITTI rows."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from pillars.errors import InputError
from pillars.io.files import read_text
from pillars.io.labels.headers import BOX_COLUMNS, Header
from pillars.io.labels.rows import NO_VALUE, Dialect, Labels

Row = tuple[int, list[str]]  # a line's number and its cells

KITTI_ROWS = Dialect("labelCloud's KITTI rows", (("hwl",), ("lwh",)), needs_evidence=True)
"""Its releases from before August 2023 wrote length, width, height."""

_SHAPES = ("cuboid", "cuboid_3d", "cuboid3d", "3d_box", "box3d", "bbox3d")
_SEPARATORS = (";", "\t", "|", ",", " ")
_NUMBER = re.compile(r"[-+\u2212]?([\d.,]*\d[.,]?(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # a decimal, or thousands
_COMMENTED = re.compile(r"^\s*#.*:\s*\[(.*)\]\s*$")  # as in OpenPCDet's "# format: [x y z ...]"
_MOST_TITLES = 50  # lines above the table
_ROW_FORM = f"A row is {' '.join(BOX_COLUMNS)} class, or a header names those columns."


def read_table(path: Path) -> dict[str, Labels]:
    """By the value in the frame column, after that in the scene column; under "" if none."""
    lines = read_text(path).split("\n")
    try:
        header, rows = _find_table(lines, path)
    except csv.Error as error:
        raise InputError(f"{path} is not a table: {error}. Is a quote left open?") from None
    decimal = _decimal_mark(rows, header)
    frames: dict[str, Labels] = defaultdict(Labels)
    for line, cells in rows:
        others = (
            {} if header is None else {k: p for k, p in header.others.items() if p < len(cells)}
        )
        scene, frame, key, split = (
            cells[others[name]] if name in others else ""
            for name in ("scene", "frame", "id", "split")
        )
        place, is_comment = f"{path}, line {line}", _is_commented_out(cells, header)
        frame = "" if is_comment else f"{scene}/{frame}" if scene and frame else frame
        labels = frames[frame]
        labels.split = labels.split or split
        try:
            if is_comment:
                labels.skipped.append(("are commented out", place))
            elif header is None:
                name, texts, dialect = _without_header(cells)
                labels.add(name, [_number(text, decimal[0]) for text in texts], place)
                labels.dialect = labels.dialect or dialect
            elif any(cells[p] for p in (*header.box, header.name) if p < len(cells)):
                labels.add(*_under_header(cells, header, decimal), place, key)
        except ValueError as error:
            labels.problems.append(f"{place}: {error}")
    return dict(frames)


def _decimal_mark(rows: Sequence[Row], header: Header | None) -> tuple[str, bool]:
    """-> the mark that most numbers have, and whether lengths in cm or mm show it to be that."""
    numbers = "".join(cell for _, cells in rows for cell in cells if _NUMBER.fullmatch(cell))
    mark = max(".,", key=numbers.count)
    if header is None:
        return mark, True
    small = [p for p, factor in zip(header.box[:6], header.factors, strict=False) if factor <= 0.01]
    lengths = (cells[p] for _, cells in rows for p in small if p < len(cells))
    return mark, not small or any(t.count(mark) == 1 and not _GROUPED.fullmatch(t) for t in lengths)


def _is_commented_out(cells: Sequence[str], header: Header | None) -> bool:
    """A row such as `#Car,...`. An id or a class may start with # too, as in `#1`."""
    first = cells[0]
    if not first.startswith("#") or NO_VALUE.fullmatch(first):
        return False
    if header is None:
        return not (first[1:2].isdigit() and _count_numbers(cells[1:]) == 7)
    if 0 in header.box or first[1:2].isspace() or (first == "#" and header.name != 1):
        return True
    if header.name == 0 or header.others.get("frame") == 0:
        return header.name != 0 or not first[1:2].isdigit()
    return False


def _find_table(lines: Sequence[str], path: Path) -> tuple[Header | None, list[Row]]:
    """The first line that is a header or a box sets the separator. Titles may come before it."""
    filled = [n for n, line in enumerate(lines) if re.search(r"\w", line)]
    for start in filled[:_MOST_TITLES]:
        for separator in _SEPARATORS:
            text = _COMMENTED.sub(r"\1", lines[start]).lstrip("# ")
            first = _split(text, separator)
            try:
                header = Header.of(tuple(first))
            except ValueError as error:
                raise InputError(f"{path}, line {start + 1}: {error}") from None
            if header:
                rows = _rows(lines, start + 1, separator)
                return header, [row for row in rows if row[1] != first]
            if _count_numbers(first) >= 7:
                # A bad box is no title; nor is a header that was not understood.
                rows = _rows(lines, 0, separator)
                return None, [r for r in rows if r[0] > start or not _is_title(r[1], separator)]
    return None, list(_rows(lines, 0, " "))


def _split(line: str, separator: str) -> list[str]:
    cells = line.split() if separator == " " else next(csv.reader([line], delimiter=separator))
    return [cell.strip().strip('"') for cell in cells] or [""]


def _rows(lines: Sequence[str], start: int, separator: str) -> Iterator[Row]:
    text = ["" if _is_remark(line) else line for line in lines[start:]]
    if separator == " ":
        text = [" ".join(line.split()) for line in text]
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
    for cells in reader:
        if any(cells := [cell.strip() for cell in cells]):
            yield start + reader.line_num, cells


def _is_remark(line: str) -> bool:
    """A comment that cannot be a box."""
    return line.lstrip().startswith("#") and len(re.findall(r"[\s,;|\"]-?[\d.]", line)) < 6


def _count_numbers(cells: Sequence[str]) -> int:
    return sum(_NUMBER.fullmatch(cell) is not None for cell in cells)


def _is_title(cells: Sequence[str], separator: str) -> bool:
    short_words = sum(0 < len(cell) < 4 for cell in cells)
    like_header = sum(map(bool, cells)) >= 7 and (separator != " " or short_words >= 5)
    return _count_numbers(cells) < 3 and not like_header


def _without_header(cells: Sequence[str]) -> tuple[str, Sequence[str], Dialect | None]:
    cells = [cell for cell in cells if cell]
    numbers = _count_numbers(cells)
    if len(cells) > 7 and numbers == 7 == _count_numbers(cells[:7]):
        return " ".join(cells[7:]), cells[:7], None
    if len(cells) > 7 and numbers == 7 == _count_numbers(cells[-7:]):
        return " ".join(cells[:-7]), cells[-7:], None
    if len(cells) == numbers == 8 and cells[7].isdigit() and not cells[0].isdigit():
        return cells[7], cells[:7], None
    if (
        len(cells) > 14
        and _count_numbers(cells[-14:]) == 14
        and not "".join(cells[-14:-7]).strip("0.,")
    ):
        return " ".join(cells[:-14]), [*cells[-4:-1], *cells[-7:-4], cells[-1]], KITTI_ROWS
    if len(cells) in (15, 16) and numbers == len(cells) - 1 == _count_numbers(cells[1:]):
        raise ValueError(
            "it has the columns of a KITTI label. If it is in a camera's frame, use dataset=kitti."
        )
    raise ValueError(f"{numbers} of its {len(cells)} values are numbers. {_ROW_FORM}")


def _under_header(
    cells: Sequence[str], header: Header, decimal: tuple[str, bool]
) -> tuple[str, list[float]]:
    if any(cells[header.size :]) or len(cells) <= max(*header.box, header.name):
        raise ValueError(
            f"it has {len(cells)} values, and the header {header.size}. Does a value hold the"
            " separator, as a decimal comma may?"
        )
    if cells[header.name].lower() in _SHAPES:
        raise ValueError(f"{cells[header.name]} is a shape. Name the column of classes `class`.")
    mark, is_sure = decimal
    for position, factor in zip(header.box[:6], header.factors, strict=False):
        if not is_sure and factor <= 0.01 and _GROUPED.fullmatch(cells[position]):
            raise ValueError(
                f"'{cells[position]}' may hold decimals or thousands. Save the table with no"
                " separator of thousands."
            )
    values = (_number(cells[position], mark) for position in header.box)
    return cells[header.name], [v * f for v, f in zip(values, header.factors, strict=True)]


def _number(text: str, decimal: str) -> float:
    """`decimal` is the mark that most of the file's numbers have."""
    if not _NUMBER.fullmatch(text):
        raise ValueError(f"'{text}' is not a number." if text else "a value is missing.")
    other = "," if decimal == "." else "."
    if _GROUPED.fullmatch(text) and other in text:
        raise ValueError(
            f"'{text}' may hold decimals or thousands, as other numbers have '{decimal}'. Use one"
            " decimal mark, and no separator of thousands."
        )
    if text.rfind(decimal) > text.rfind(other):
        text = text.replace(other, "")
    try:
        return float(text.replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        raise ValueError(f"'{text}' is not a number.") from None
