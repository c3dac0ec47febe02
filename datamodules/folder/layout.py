"""Which clouds a folder holds, and which labels belong to each."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from pillars.errors import InputError, some_of
from pillars.io.files import SIMULATED_MARK
from pillars.io.labels import LABEL_SUFFIXES, Labels, read_labels, read_table
from pillars.io.labels.tools import CLASSES_FILE
from pillars.io.listing import CLOUD_FOLDERS, LABEL_FOLDERS, files_under, frame_name, in_folders
from pillars.io.points import SUFFIXES
from pillars.reader import missing_dataset

_NOT_LABELS = re.compile(
    rf"(train|val|test|trainval|classes|readme|licen[cs]e)\.txt|{CLASSES_FILE}|{SIMULATED_MARK}",
    re.IGNORECASE,
)


class Layout:
    """`clouds` and `labels` are a folder, a file or a pattern under `root`; None finds them."""

    def __init__(self, root: Path, clouds: str | None, labels: str | None) -> None:
        everything = files_under(root, (*SUFFIXES, *LABEL_SUFFIXES))
        cloud_files = _of_kind(everything, root, clouds, SUFFIXES, CLOUD_FOLDERS)
        label_files = _of_kind(everything, root, labels, LABEL_SUFFIXES, LABEL_FOLDERS)
        if not cloud_files:
            raise missing_dataset(root, "folder", f"it has no {', '.join(SUFFIXES)} files")
        self.notes: list[str] = []
        self.faults: list[str] = []  # of no one frame
        self.shared_files = [file for file in everything if file.name == CLASSES_FILE]
        self.clouds: dict[str, Path] = {}
        self._by_key: dict[str, str] = {}
        for file, name in _named(cloud_files, label_files).items():
            if twin := self._by_key.get(_key(name)):
                raise InputError(
                    f"{self.clouds[twin]} and {file} are both the frame {name}. Choose with a"
                    f" pattern, as in dataset.clouds='**/*{file.suffix}'"
                )
            self.clouds[name], self._by_key[_key(name)] = file, name
        stems = Counter(key.rpartition("/")[2] for key in self._by_key)
        self._by_stem = {
            stem: name
            for key, name in self._by_key.items()
            if stems[stem := key.rpartition("/")[2]] == 1
        }
        self.labels: dict[str, list[Path | Labels]] = {}  # of the frames that are labelled
        self._strays: list[str] = []
        self._match(_named(label_files, cloud_files), everything if labels is None else [], root)

    def find(self, written: str, scene: str = "") -> str | None:
        """The frame that a list or a table means, as people and spreadsheets write it."""
        name = frame_name(re.split(r"[/\\]", written))
        keys = [_key(f"{scene}/{name}"), _key(name)]
        found = next((self._by_key[key] for key in keys if key in self._by_key), None)
        return found or self._by_stem.get(_key(name).rpartition("/")[2])

    def read(self, name: str) -> Labels:
        sources = self.labels[name]
        if len(sources) > 1:
            listed = " and ".join(str(s) if isinstance(s, Path) else "a table" for s in sources)
            raise InputError(f"{name} is labelled twice, in {listed}. Choose with dataset.labels=.")
        return read_labels(sources[0]) if isinstance(sources[0], Path) else sources[0]

    def _match(self, files: dict[Path, str], everything: Sequence[Path], root: Path) -> None:
        unmatched = {}
        for file, name in files.items():
            if frame := self._by_key.get(_key(name)):
                self.labels.setdefault(frame, []).append(file)
            elif not _NOT_LABELS.fullmatch(file.name):
                unmatched[file] = name
        for file in everything:  # a table of many frames may stand beside the folders
            if file.stem.lower() in LABEL_FOLDERS and file not in files:
                unmatched[file] = frame_name(file.relative_to(root).parts)
        only_tables = not self.labels
        for file, name in unmatched.items():
            expected = only_tables or file.stem.lower() in LABEL_FOLDERS
            if not (file.suffix.lower() != ".json" and self._add_table(file, name, expected)):
                self._strays.append(str(file))
        if self._strays:
            self.notes.append(f"{len(self._strays)} labels match no cloud: {some_of(self._strays)}")
        if bare := [str(file) for name, file in self.clouds.items() if name not in self.labels]:
            self.notes.append(
                f"{len(bare)} of {len(self.clouds)} clouds are not labelled, and are left out (an"
                f" empty label file means that a cloud has no objects): {some_of(bare)}"
            )

    def _add_table(self, file: Path, name: str, expected: bool) -> bool:
        """-> whether it is a table of many frames."""
        try:
            frames = read_table(file)
        except InputError as error:
            is_fault = file.stem.lower() in LABEL_FOLDERS
            (self.faults if is_fault else self.notes).extend([str(error)] * expected)
            return False
        if not any(frames):
            return False
        self.shared_files.append(file)
        parts: dict[str, list[Labels]] = {}
        for written, labels in frames.items():
            if not written and (labels.rows or labels.problems):
                self.faults.append(f"{file} has rows that name no frame. Fill in the frame column.")
            elif frame := self.find(written, name.rpartition("/")[0]):
                parts.setdefault(frame, []).append(labels)
            elif written:
                self._strays.append(f"{written} in {file}")
        for frame, spellings in parts.items():
            self.labels.setdefault(frame, []).append(Labels.join(spellings))
        return True


def _of_kind(
    everything: Sequence[Path],
    root: Path,
    chosen: str | None,
    suffixes: Collection[str],
    usual: Collection[str],
) -> dict[Path, tuple[str, ...]]:
    """Each file with the parts of its path that can name it."""
    if chosen is None:
        files = [file for file in everything if file.suffix.lower() in suffixes]
        files = in_folders(files, root, usual) or files
    elif (path := root / Path(chosen).expanduser()).exists():
        root = path if path.is_dir() else path.parent
        files = files_under(path, suffixes) if path.is_dir() else [path]
    else:
        matches = set() if Path(chosen).is_absolute() else set(root.glob(chosen))
        files = [file for file in everything if file in matches and file.suffix.lower() in suffixes]
    if chosen is not None and not files:
        raise InputError(f"{chosen} matches no {', '.join(suffixes)} file under {root}.")
    return {file: file.parts[len(root.parts) :] for file in files}


def _named(
    files: dict[Path, tuple[str, ...]], others: dict[Path, tuple[str, ...]]
) -> dict[Path, str]:
    """A folder that holds all of one kind and none of the other is no part of a name."""
    folders = [set(parts[:-1]) for parts in files.values()]
    own = set.intersection(*folders or [set()]).difference(*(p[:-1] for p in others.values()))
    return {file: frame_name(parts, own) for file, parts in files.items()}


def _key(name: str) -> str:
    """Without letter case, or the zeros that spreadsheets strip."""
    name = unicodedata.normalize("NFC", name).strip("/").casefold()
    return re.sub(r"(^|/)0+(?=\d+$)", r"\1", name)
