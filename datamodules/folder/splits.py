"""A folder's splits: from lists, from folders named after them, or cut from the frames' order."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from pillars.errors import InputError, some_of, suggestion
from pillars.io.labels import Labels
from pillars.io.listing import scene_of
from pillars.io.split_lists import LIST_FOLDERS, USUAL, Row, is_title, read_lists, usual_name

from .layout import Layout

_HELD_OUT = 0.2


class Splits:
    """A list in a scene's folder is for that scene. Two that disagree are refused."""

    def __init__(self, root: Path, layout: Layout) -> None:
        self.root, self.layout = root, layout
        self.lists: dict[str, dict[Path, list[Row]]] = {}
        for file in layout.lists:
            if file in layout.tables:  # train.csv may hold the labels of its frames
                lists = {usual_name(file.stem): [[name] for name in layout.tables[file]]}
            else:
                lists = read_lists(file)
            for name, rows in lists.items():
                self.lists.setdefault(name, {})[file] = rows
        self.implied: dict[str, list[str]] = {}  # by a folder's name, or by a table's column
        for name, file in layout.clouds.items():
            stated = [s.split for s in layout.labels.get(name, ()) if isinstance(s, Labels)]
            inside = file.parts[: len(root.parts)] == root.parts
            folders = file.parts[len(root.parts) : -1] if inside else name.split("/")[:-1]
            if split := next((s for s in map(usual_name, [*stated, *folders]) if s in USUAL), None):
                self.implied.setdefault(split, []).append(name)

    def frames(self, split: str | Sequence[str]) -> list[str]:
        """Labelled or not. `split` may be a list's file."""
        if not isinstance(split, str):
            return self._find([[name] for name in split], "The split")
        name = usual_name(split)
        if name == "all":
            return list(self.layout.clouds)
        if Path(split).suffix and (file := self.root / Path(split).expanduser()).is_file():
            return self._find([row for rows in read_lists(file).values() for row in rows], file)
        if split.lower() in self.lists:
            name = split.lower()
        if name in ("train", "val"):
            return self._train_and_val[name == "val"]
        if (given := self._given(name)) is None:
            known = dict.fromkeys(["train", "val", "all", *self.lists, *self.implied])
            raise InputError(f"This folder has no split {split}. {suggestion(split, known)}")
        return given

    def notes(self, chosen: Sequence[object] = ("train", "val")) -> list[str]:
        """For a run that uses the `chosen` splits."""
        if not any(split in ("train", "val") for split in chosen):
            return []
        (train, val), notes = self._train_and_val, []
        if shared := set(train) & set(val):
            notes.append(
                f"{len(shared)} frames are in both train and val, which flatters the scores."
            )
        elif self._given("val") is None and val and "val" in chosen:
            notes.append(
                f"There is no val list, so {val[0]} to {val[-1]} ({len(val)}) are held out."
            )
        if idle := [name for name in self.lists if name not in (*USUAL, "trainval", *chosen)]:
            notes.append(
                f"The lists {some_of(idle)} are not used. dataset.train_split= and"
                " dataset.val_split= choose one."
            )
        listed = {*train, *val, *(self._given("test") or ())}
        if rest := [name for name in self.layout.labels if name not in listed]:
            notes.append(f"{len(rest)} labelled frames are in no split: {some_of(rest)}")
        return notes

    @cached_property
    def _train_and_val(self) -> tuple[list[str], list[str]]:
        train, val, test = map(self._given, USUAL)
        taken = {*(val or ()), *(test or ())}
        if train is None:
            train = [n for n in self._given("trainval") or self.layout.clouds if n not in taken]
        if val is not None:
            return train, val
        labelled = [name for name in train if name in self.layout.labels]
        cut = _cut(labelled)
        return labelled[:cut] or labelled, labelled[cut:]

    def _given(self, name: str) -> list[str] | None:
        if name not in self.lists:
            return self.implied.get(name)
        by_scene: dict[str, tuple[Path, list[str]]] = {}
        for file, rows in self.lists[name].items():
            frames = self._find(rows, file, scene := self._scene_of(file))
            other, others = by_scene.setdefault(scene, (file, frames))
            if set(others) != set(frames):
                raise InputError(
                    f"{other} and {file} list different frames for {name}. Remove one, or give the"
                    " files as dataset.train_split= and dataset.val_split=."
                )
        return list(dict.fromkeys(frame for _, frames in by_scene.values() for frame in frames))

    def _scene_of(self, file: Path) -> str:
        """The folder whose clouds a list is for."""
        folders = list(scene_of(self.layout.lists[file][:-1]))
        while folders and (
            file in self.layout.tables
            or any(folder.lower() in LIST_FOLDERS for folder in folders)
            or not self.layout.index.in_scene("/".join(folders))
        ):
            folders.pop()
        return "/".join(folders)

    def _find(self, rows: Sequence[Row], source: object, scene: str = "") -> list[str]:
        frames, index = [], self.layout.index
        for number, row in enumerate(rows):
            # A scene and a frame may stand in two cells.
            names = [*row[:1], *["/".join(row[1:3])] * (len(row) > 2), *row[1:]]
            if frame := next(filter(None, (index.find(name, scene) for name in names)), None):
                frames.append(frame)
            elif whole := next(filter(None, (index.in_scene(name, scene) for name in row)), None):
                frames += whole
            elif number or not is_title(row):
                raise InputError(
                    f"{source} lists '{''.join(row[:1])}', which is not one cloud or a folder of"
                    f" them. Each line must hold a name such as {next(iter(self.layout.clouds))}."
                )
        return list(dict.fromkeys(frames))


def _cut(frames: Sequence[str]) -> int:
    """Where val starts. Neighbouring frames show the same objects, so it is one stretch at the
    end, of whole scenes if they divide well enough."""
    count, scenes = len(frames), [name.rpartition("/")[0] for name in frames]
    wanted = max(count - max(round(count * _HELD_OUT), 1), 0)
    starts = [n for n in range(1, count) if scenes[n] != scenes[n - 1] and 0.5 <= n / count <= 0.95]
    return min(starts, key=lambda start: abs(start - wanted), default=wanted)
