"""Finding the clouds under a folder and naming them, for `predict` and dataset=folder alike."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from pillars.errors import some_of
from pillars.io.bags import BAG_SUFFIXES, is_bag
from pillars.io.points import SUFFIXES
from pillars.io.text_points import TABLE_SUFFIXES, holds_points

CLOUD_FOLDERS = {
    *("points", "pointcloud", "pointclouds", "point_cloud", "point_clouds", "clouds", "scans"),
    *("lidar", "velodyne", "velodyne_points"),
}
LABEL_FOLDERS = {"labels", "label", "annotations", "ann"}

# Folders whose arrays have the suffix of a cloud, and are none.
_NO_SCANS = {
    "gt_database": "cut-out objects",
    "scores": "score maps",
    **dict.fromkeys(LABEL_FOLDERS, "in a folder of labels"),
}
_SUFFIX = "|".join(suffix[1:] for suffix in (*SUFFIXES, *BAG_SUFFIXES, ".json"))
_SUFFIXES = re.compile(rf"(?i)(?<=.)(\.({_SUFFIX}))+$")

Parts = tuple[str, ...]


@dataclass
class Unused:
    """Files that are left out, by reason."""

    files: dict[str, list[str]] = field(default_factory=dict)

    def add(self, reason: str, name: str) -> None:
        self.files.setdefault(reason, []).append(name)

    def add_other(self, parts: Parts) -> None:
        self.add(
            f"of another kind ({Path(parts[-1]).suffix.lower() or 'no suffix'})", "/".join(parts)
        )

    def discard(self, path: Path) -> None:
        """A file that has found a use after all."""
        for reason, names in list(self.files.items()):
            names[:] = [name for name in names if not path.as_posix().endswith(f"/{name}")]
            if not names:
                del self.files[reason]

    def notes(self) -> list[str]:
        """One line, if there are any."""
        counts = [f"{len(n):,} {reason}: {some_of(n, 2)}" for reason, n in self.files.items()]
        total = sum(map(len, self.files.values()))
        return [f"{total:,} file(s) are not used. {'; '.join(counts)}"] if total else []


@dataclass
class Listing:
    """Every file under a folder, in natural order, with the parts of its path below that."""

    clouds: dict[Path, Parts] = field(default_factory=dict)
    bags: dict[Path, Parts] = field(default_factory=dict)  # that of ROS 2 is a folder
    others: dict[Path, Parts] = field(default_factory=dict)
    unused: Unused = field(default_factory=Unused)

    @classmethod
    def of(cls, root: Path) -> Self:
        listing = cls()
        for parts, folder_is_bag in sorted(_walk(root, listing.unused), key=_natural_order):
            path = root.joinpath(*parts)
            suffix = os.path.splitext(parts[-1])[1].lower()  # noqa: PTH122
            if folder_is_bag or suffix in BAG_SUFFIXES:
                listing.bags[path] = parts
            elif suffix not in SUFFIXES:
                listing.others[path] = parts
            elif suffix in TABLE_SUFFIXES:
                is_cloud = not _no_scan(parts) and holds_points(path)
                (listing.clouds if is_cloud else listing.others)[path] = parts
            elif suffix in (".bin", ".npy", ".npz") and (reason := _no_scan(parts)):
                listing.unused.add(reason, "/".join(parts))
            else:
                listing.clouds[path] = parts
        return listing


def distinct_names(files: dict[Path, Parts]) -> dict[str, Path]:
    """By `frame_name`, or by the whole path where those clash in any letter case."""
    short = [frame_name(parts) for parts in files.values()]
    counts = Counter(map(str.casefold, short))
    named: dict[str, Path] = {}
    taken: set[str] = set()
    for name, (path, parts) in zip(short, files.items(), strict=True):
        name = name if counts[name.casefold()] == 1 else printable("/".join(parts))
        while name.casefold() in taken:
            name += "~"
        taken.add(name.casefold())
        named[name] = path
    return named


def frame_name(parts: Sequence[str]) -> str:
    """A file's path, without its suffix and the folders that say only what kind of file it is."""
    return printable("/".join([*scene_of(parts[:-1]), _SUFFIXES.sub("", parts[-1])]))


def scene_of(folders: Iterable[str]) -> Parts:
    kept, previous = [], ""
    for folder in folders:
        kind = folder.lower()
        in_kitti_raw = (previous, kind) == ("velodyne_points", "data")
        if not (kind in CLOUD_FOLDERS or kind in LABEL_FOLDERS or in_kitti_raw):
            kept.append(folder)
        previous = kind
    return tuple(kept)


def match_key(name: str) -> str:
    """Without letter case, or the zeros that spreadsheets strip."""
    name = unicodedata.normalize("NFC", name).strip("/").casefold()
    return re.sub(r"(^|/)0+(?=\d+(/|$))", r"\1", name)


def printable(name: str) -> str:
    """With %E9 and the like for the bytes of a file's name that are not UTF-8."""
    if name.isascii():
        return name
    return re.sub("[\udc80-\udcff]", lambda byte: f"%{ord(byte[0]) - 0xDC00:02X}", name)


def _walk(root: Path, unused: Unused) -> Iterator[tuple[Parts, bool]]:
    """Each file, and each folder that is a bag. Links are followed, to any folder once."""

    def report(error: OSError) -> None:
        unused.add("folder(s) that cannot be read", str(error.filename))

    seen = set()
    for folder, subfolders, names in os.walk(root, onerror=report, followlinks=True):
        above = Path(folder).parts[len(root.parts) :]
        if (real := os.path.realpath(folder)) in seen:
            unused.add("link(s) to a folder that is used already", "/".join(above))
            subfolders.clear()
            continue
        seen.add(real)
        if above and "metadata.yaml" in names and is_bag(Path(folder)):
            subfolders.clear()
            yield above, True
            continue
        hidden = {name for name in names if name.startswith((".", "~$"))}
        hidden |= {n for n in subfolders if n.startswith(".") or n in ("__MACOSX", "__pycache__")}
        for name in sorted(hidden):
            unused.add("hidden", "/".join([*above, name]))
        subfolders[:] = sorted(name for name in subfolders if name not in hidden)
        yield from (((*above, name), False) for name in names if name not in hidden)


def _no_scan(parts: Parts) -> str | None:
    for folder in parts[:-1]:
        if reason := _NO_SCANS.get("gt_database" if "gt_database" in folder else folder.lower()):
            return reason
    return None


def _natural_order(entry: tuple[Parts, bool]) -> tuple[str, Parts]:
    *folders, file = parts = entry[0]
    return natural_key("\0".join([*folders, _SUFFIXES.sub("", file)])), parts


def natural_key(name: str) -> str:
    """frame_9 before frame_10, and the time 1.25 before 1.5."""
    return re.sub(r"(\d+)(\.\d+)?", lambda n: n[1].zfill(24) + (n[2] or ""), name)
