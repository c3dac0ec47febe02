"""The frames of a split: from the user's list, or else from KITTI's own."""

from collections.abc import Sequence
from pathlib import Path

from pillars.errors import InputError, suggestion
from pillars.io.files import official_split
from pillars.io.listing import frame_name, match_key
from pillars.io.split_lists import LIST_FOLDERS, Row, is_split_list, is_title, read_lists

_TEST_FRAMES = 7518


def official_splits() -> dict[str, list[str]]:
    train, val = official_split("kitti_train"), official_split("kitti_val")
    test = [f"{number:06}" for number in range(_TEST_FRAMES)]
    return {"train": train, "val": val, "trainval": sorted(train + val), "test": test}


def listed_frames(root: Path, folder: Path, split: str | Sequence[str]) -> list[str]:
    """Spelled as the files in `folder` are, since spreadsheets strip the zeros of an id."""
    stems = {file.stem for kind in ("label_2", "calib") for file in folder.glob(f"{kind}/*")}
    by_key = {match_key(stem): stem for stem in sorted(stems)}
    written = _written(root, split) if isinstance(split, str) else split
    names = (name if name in stems else by_key.get(match_key(name), name) for name in written)
    return list(dict.fromkeys(names))


def _written(root: Path, split: str) -> list[str]:
    lists, official, name = _lists(root), official_splits(), split.lower()
    if name in lists:
        (file, rows), *others = lists[name].items()
        frames = _names(file, rows)
        if differing := [other for other, own in others if set(_names(other, own)) != set(frames)]:
            raise InputError(f"{file} and {differing[0]} list different frames. Remove one.")
        return frames
    if name == "trainval":
        return [*_written(root, "train"), *_written(root, "val")]
    if name not in official:
        raise InputError(f"KITTI has no split {split}. {suggestion(split, [*official, *lists])}")
    return official[name]


def _lists(root: Path) -> dict[str, dict[Path, list[Row]]]:
    folders = [folder for folder in root.iterdir() if folder.name.lower() in LIST_FOLDERS]
    lists: dict[str, dict[Path, list[Row]]] = {}
    for file in sorted(
        [*root.iterdir(), *(f for folder in folders for f in folder.rglob("[!.]*"))]
    ):
        if is_split_list(file.relative_to(root).parts) and file.is_file():
            for name, rows in read_lists(file).items():
                lists.setdefault(name, {})[file] = rows
    return lists


def _names(file: Path, rows: Sequence[Row]) -> list[str]:
    rows = rows[1:] if rows and is_title(rows[0]) else rows
    for row in rows:
        if len(set(row)) != 1 or Path(row[0]).name != row[0]:
            raise InputError(
                f"{file} lists '{row[0]}'. Each line must hold one id, such as 000123."
            )
    return [frame_name(row[:1]) for row in rows]
