"""Which clouds a folder holds, and which labels belong to each."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from pillars.errors import InputError, some_of
from pillars.io import prelabels
from pillars.io.files import SIMULATED_MARK
from pillars.io.labels import LABEL_SUFFIXES, Labels, read_frames, read_labels, supervisely
from pillars.io.labels.tools import CLASSES_FILE
from pillars.io.labels.tracklets import FRAME_LIST
from pillars.io.listing import (
    LABEL_FOLDERS,
    Listing,
    Parts,
    distinct_names,
    frame_name,
    match_key,
    scene_of,
)
from pillars.io.points import SUFFIXES
from pillars.io.split_lists import is_split_list
from pillars.reader import missing_dataset

from .frames import FrameIndex

Files = dict[Path, Parts]

# The labelling tools' own files: those that labels depend on, and the rest.
_SHARED = {CLASSES_FILE, FRAME_LIST, supervisely.FRAME_MAP}
_KNOWN = {*_SHARED, supervisely.META, supervisely.KEY_MAP, prelabels.RECORD, SIMULATED_MARK.lower()}
_NOT_LABELS = re.compile(r"(classes|readme|licen[cs]e)\.txt", re.IGNORECASE)
_NO_LABEL_FOLDERS = {"calib", "planes", "oxts", "origins", "related_images"}
_WHOLE_SETS = {*LABEL_FOLDERS, "annotation", "tracklet_labels"}  # the stems of files of many frames


class Layout:
    """`clouds` and `labels` are a folder, a file or a pattern under `root`; None finds them."""

    def __init__(self, root: Path, clouds: str | None, labels: str | None) -> None:
        self.root, listing = root, Listing.of(root)
        self._unused, others = listing.unused, listing.others
        cloud_files = listing.clouds if clouds is None else _chosen(root, clouds, listing, SUFFIXES)
        if not cloud_files:
            bags = " Bags are not trained on: `predict prelabel=` turns them into frames."
            reason = f"it has no {', '.join(SUFFIXES)} clouds.{bags if listing.bags else ''}"
            raise missing_dataset(root, "folder", reason.rstrip("."))
        self.clouds = distinct_names(cloud_files)
        self.index = FrameIndex(self.clouds, cloud_files)
        self.labels: dict[str, list[Path | Labels]] = {}  # of the frames that are labelled
        self.faults: list[str] = []  # of no one frame
        self.shared_files = [file for file in others if file.name.lower() in _SHARED]
        self.prelabel_records = [file for file in others if file.name == prelabels.RECORD]
        self.tables: dict[Path, list[str]] = {}  # each one's frames
        self._strays: list[str] = []
        self._hints: list[str] = []

        rest = {f: p for f, p in others.items() if f.name.lower() not in _KNOWN}
        self.lists = {file: parts for file, parts in rest.items() if is_split_list(parts)}
        label_files = _label_files(rest) if labels is None else _chosen(root, labels, listing)
        taken = self._match(label_files, cloud_files)
        self.lists = {f: p for f, p in self.lists.items() if f not in taken or f in self.tables}
        for file, parts in rest.items():
            if file not in taken and file not in self.lists:
                self._unused.add_other(parts)
        for file, parts in listing.clouds.items():
            if file not in cloud_files and file not in taken:
                self._unused.add("not in dataset.clouds", "/".join(parts))
        for parts in listing.bags.values():
            self._unused.add("bag(s), which `predict prelabel=` turns into frames", "/".join(parts))

    @property
    def notes(self) -> list[str]:
        notes = [*self._hints, *self._unused.notes()]
        if self._strays:
            notes.append(f"{len(self._strays)} labels match no cloud: {some_of(self._strays)}")
        if bare := [str(file) for name, file in self.clouds.items() if name not in self.labels]:
            notes.append(
                f"{len(bare)} of {len(self.clouds)} clouds are not labelled, and are left out (an"
                f" empty label file means that a cloud has no objects): {some_of(bare)}"
            )
        return notes

    def read(self, name: str) -> Labels:
        sources = self.labels[name]
        if len(sources) > 1:
            listed = " and ".join(str(s) if isinstance(s, Path) else "a table" for s in sources)
            raise InputError(f"{name} is labelled twice, in {listed}. Choose with dataset.labels=.")
        return read_labels(sources[0]) if isinstance(sources[0], Path) else sources[0]

    def _match(self, files: Files, clouds: Files) -> set[Path]:
        """-> the files that were taken as labels, or reported."""
        by_key: dict[str, list[str]] = {}
        own_of_clouds, own_of_labels = _own_folders(clouds, files), _own_folders(files, clouds)
        for name, path in self.clouds.items():
            for key in {self.index.keys[name], _key(clouds[path], own_of_clouds)}:
                by_key.setdefault(key, []).append(name)
        unmatched = {}
        for file, parts in files.items():
            frames = by_key.get(_key(parts)) or by_key.get(_key(parts, own_of_labels), [])
            if len(frames) > 1:  # x.pcd.json says which of x.pcd and x.npy it is for
                frames = [f for f in frames if self.clouds[f].name == file.stem] or frames
            if len(frames) > 1:
                raise self._twins(frames, file)
            if frames:
                self.labels.setdefault(frames[0], []).append(file)
            else:
                unmatched[file] = parts
        only_tables, taken = not self.labels, set(files)
        for file, parts in unmatched.items():
            scene = "/".join(p for p in scene_of(parts[:-1]) if p not in own_of_labels)
            if not self._add_table(file, scene, only_tables and file not in self.lists):
                if file in self.lists or _NOT_LABELS.fullmatch(file.name):
                    taken.remove(file)
                else:
                    self._strays.append(str(file))
        return taken

    def _add_table(self, file: Path, scene: str, expected: bool) -> bool:
        """-> whether it is a file of many frames."""
        try:
            frames = read_frames(file)
        except InputError as error:
            if file.stem.lower() in _WHOLE_SETS:
                self.faults.append(str(error))
            elif expected:
                self._hints.append(str(error))
            return False
        if not any(frames):
            return False
        self.shared_files.append(file)
        unnamed = frames.pop("", Labels())
        if unnamed.rows or unnamed.problems:
            self.faults.append(f"{file} has rows that name no frame. Fill in the frame column.")
        if places := [place for _, place in unnamed.skipped]:
            self._hints.append(f"{len(places)} rows are comments or totals: {some_of(places)}")
        parts: dict[str, list[Labels]] = {}
        for written, found in self.index.find_all(frames, scene).items():
            if len(found) == 1:
                parts.setdefault(found[0], []).append(frames[written])
            elif found:
                self.faults.append(
                    f"{file} names the frame {written}, which may be {found[0]} or {found[1]}."
                    " Write the whole name, or add a scene column."
                )
            else:
                self._strays.append(f"{written} in {file}")
        for frame, spellings in parts.items():
            self.labels.setdefault(frame, []).append(Labels.join(spellings))
        self.tables[file] = list(parts)
        return True

    def _twins(self, frames: list[str], labels: Path) -> InputError:
        first, second = (self.clouds[name] for name in frames[:2])
        return InputError(
            f"{labels} may be for {first} or for {second}. Choose the clouds with a folder or a"
            f" pattern, as in dataset.clouds='**/*{second.suffix}'"
        )


def _label_files(files: Files) -> Files:
    """Where there are folders of labels, only a file of many frames may stand outside them."""
    usable = {
        file: parts
        for file, parts in files.items()
        if file.suffix.lower() in LABEL_SUFFIXES and not _is_in(parts, _NO_LABEL_FOLDERS)
    }
    scenes = {scene_of(parts[:-1]) for parts in usable.values() if _is_in(parts, LABEL_FOLDERS)}
    covered = {scene[:depth] for scene in scenes for depth in range(len(scene) + 1)}
    return {
        file: parts
        for file, parts in usable.items()
        if _is_in(parts, LABEL_FOLDERS)
        or file.stem.lower() in _WHOLE_SETS
        or scene_of(parts[:-1]) not in covered
    }


def _chosen(
    root: Path, chosen: str, listing: Listing, suffixes: Collection[str] = LABEL_SUFFIXES
) -> Files:
    """Each file with the parts of its path that name it."""
    if (path := root / Path(chosen).expanduser()).is_file():
        return {path: (path.name,)}
    matches = None
    if path.is_dir():
        listing = Listing.of(path)
    else:
        matches = set() if Path(chosen).is_absolute() else set(root.glob(chosen))
    files = {
        file: parts
        for file, parts in (listing.clouds if suffixes is SUFFIXES else listing.others).items()
        if file.suffix.lower() in suffixes
        and file.name.lower() not in _KNOWN
        and (matches is None or file in matches)
    }
    if not files:
        raise InputError(f"{chosen} matches no {', '.join(suffixes)} file under {root}.")
    return files


def _own_folders(files: Files, others: Files) -> set[str]:
    """The folders that hold all of one kind of file and none of the other, and so are no scene.
    Files that the other kind has no name for, such as a map beside the scans, do not count."""
    stems = {_key(parts[-1:]) for parts in others.values()}
    paired = {parts[:-1] for parts in files.values() if _key(parts[-1:]) in stems}
    folders = paired or {p[:-1] for p in files.values() if not is_split_list(p)}
    common = set.intersection(*map(set, folders)) if folders else set()
    return common.difference(*{parts[:-1] for parts in others.values()})


def _key(parts: Parts, skipped: Collection[str] = ()) -> str:
    return match_key(frame_name([*(p for p in parts[:-1] if p not in skipped), parts[-1]]))


def _is_in(parts: Parts, folders: Iterable[str]) -> bool:
    return not set(map(str.lower, parts[:-1])).isdisjoint(folders)
