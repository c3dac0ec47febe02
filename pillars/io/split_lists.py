"""The lists of frames that users write for their splits."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path

import yaml

from pillars.errors import InputError, reported_as
from pillars.io.files import read_text

USUAL = ("train", "val", "test")
LIST_FOLDERS = ("imagesets", "imageset", "image_sets", "splits", "split")

_ALIASES = {"training": "train", "valid": "val", "validation": "val", "testing": "test"}
_SUFFIXES = (".txt", ".csv", ".tsv", ".lst", ".list", ".json", ".yaml", ".yml")
_TITLE = re.compile(r"(frame|file|cloud|scan|scene|sample|sequence)?s?[ _]?(name|id|path|index)?s?")
_FILLERS = {"list", "split", "set", "ids", "id", "frames", "files", "scenes", "samples", "names"}
_FILLERS |= {"labels", "label", "annotations", "boxes", "idx", "data"}

Row = list[str]
"""A line's cells, one of which names a frame or a scene."""


def usual_name(name: str) -> str:
    """`val` for Validation, val_list or frames-val."""
    words = [word for word in re.split(r"[-_. ]", name.lower()) if word not in _FILLERS]
    word = "".join(words) if words in (["train", "val"], words[:1]) else ""
    word = _ALIASES.get(word, word)
    return word if word in (*USUAL, "trainval") else name.lower()


def is_split_list(parts: Sequence[str]) -> bool:
    """Whether a path below a dataset's root is named like a list."""
    stem, dot, suffix = parts[-1].lower().rpartition(".")
    if dot + suffix not in _SUFFIXES:
        return False
    in_folder = any(folder.lower() in LIST_FOLDERS for folder in parts[:-1])
    return in_folder or stem in LIST_FOLDERS or (not stem.isdigit() and _is_usual(stem))


def read_lists(path: Path) -> dict[str, list[Row]]:
    """The rows of each split. A file holds the one that it is named for or, as splits.csv or
    splits.yaml may, several."""
    text, name = read_text(path), usual_name(path.stem)
    if path.suffix.lower() in (".json", ".yaml", ".yml"):
        with reported_as(f"{path} is not a list of frames", yaml.YAMLError, RecursionError):
            content = yaml.load(text.replace("\t", " "), yaml.BaseLoader)  # 007 stays text
        lists = content if isinstance(content, dict) else {name: content or []}
        if not all(
            isinstance(v, list) and all(isinstance(n, str) for n in v) for v in lists.values()
        ):
            raise InputError(f"{path} must hold a list of frames, or one for each split.")
        return {usual_name(split): [[n] for n in names] for split, names in lists.items()}
    lines = (line.strip(" \t,;") for line in text.splitlines())
    rows = [_cells(line) for line in lines if line and not line.startswith(("#", "sep="))]
    if name not in LIST_FOLDERS:
        return {name: rows}
    splits: dict[str, list[Row]] = {}
    for number, row in enumerate(rows):
        if named := [cell for cell in row[1:] if _is_usual(cell)]:
            splits.setdefault(usual_name(named[-1]), []).append(
                [c for c in row[1:] if c not in named]
            )
        elif number:
            raise InputError(f"{path}: '{row[0]}' names none of the splits {', '.join(USUAL)}.")
    return splits


def is_title(row: Row) -> bool:
    return any(cell and _TITLE.fullmatch(cell.lower()) for cell in row)


def _is_usual(name: str) -> bool:
    return usual_name(name) in (*USUAL, "trainval")


def _cells(line: str) -> Row:
    """The whole line first, since a name may hold a space or a comma."""
    separator = next((mark for mark in ";\t," if mark in line), " ")
    cells = next(csv.reader([line[:4096]], delimiter=separator))
    return [line.strip('"'), *filter(None, map(str.strip, cells))]
