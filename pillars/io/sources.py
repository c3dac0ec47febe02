"""The clouds that `input=` names: a file, a bag, or a folder of either."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy
from pathlib import Path

from pillars.errors import InputError
from pillars.io import bags
from pillars.io.cloud import Cloud, Columns
from pillars.io.listing import CLOUD_FOLDERS, files_under, frame_name, in_folders
from pillars.io.point_cloud2 import message_columns
from pillars.io.points import SUFFIXES, is_nuscenes, read_columns
from pillars.task import LAG, PointFormat

_SUFFIXES = (*SUFFIXES, *bags.BAG_SUFFIXES)


class Sources:
    """Yields each name with its cloud, or with the error that it gave, one at a time.

    The clouds have `fields`, by default those of `form`, and any of `optional` that are stored.
    `columns` and `dtype` describe headerless files, and are by default those of `form` too.
    """

    def __init__(
        self,
        path: Path,
        form: PointFormat,
        *,
        fields: Sequence[str] | None = None,
        optional: Sequence[str] | None = None,
        columns: Sequence[str] | None = None,
        dtype: str | None = None,
        topic: str | None = None,
    ) -> None:
        self.files = _named_files(path)
        self.form, self.columns, self.dtype, self.topic = form, columns, dtype, topic
        self.fields = form.sensor_fields if fields is None else fields
        self.optional = [LAG] * (LAG in form.fields) if optional is None else optional

    def __len__(self) -> int:
        count = 0
        for path in self.files.values():
            with suppress(InputError):  # reported when its turn comes
                count += bags.count_messages(path, self.topic) if bags.is_bag(path) else 1
        return count

    def __iter__(self) -> Iterator[tuple[str, Cloud | InputError]]:
        for name, path in self.files.items():
            try:
                if bags.is_bag(path):
                    yield from self._messages(name, path)
                else:
                    yield name, Cloud.of(self._stored(path), path, self.fields, self.optional)
            except InputError as error:
                yield name, error
            except OSError as error:
                yield name, InputError(f"{path} cannot be read: {error.strerror}.")

    def recordings(self) -> dict[str, "Sources"]:
        """The sources of each bag, and of each folder's other files, by a name for it."""
        groups: dict[str, dict[str, Path]] = {}
        for name, path in self.files.items():
            recording = name if bags.is_bag(path) else name.rpartition("/")[0]
            groups.setdefault(recording, {})[name] = path
        return {name: self.only(files) for name, files in groups.items()}

    def only(self, files: dict[str, Path]) -> "Sources":
        part = copy(self)
        part.files = files
        return part

    def _stored(self, path: Path) -> Columns:
        if is_nuscenes(path):
            return read_columns(path, self.columns, self.dtype or "float32")
        return read_columns(path, self.columns or self.form.columns, self.dtype or self.form.dtype)

    def _messages(self, bag: str, path: Path) -> Iterator[tuple[str, Cloud | InputError]]:
        number = -1
        for number, message in enumerate(bags.read_messages(path, self.topic)):
            stamp, source = message.header.stamp, f"{path}, message {number}"
            name = f"{bag}_{number:06}_{stamp.sec}.{stamp.nanosec:09}"
            try:
                stored = message_columns(message, source)
                yield name, Cloud.of(stored, source, self.fields, self.optional)
            except InputError as error:
                yield name, error
        if number < 0:
            raise InputError(f"{path} has a topic for clouds, but no message on it.")


def _named_files(path: Path) -> dict[str, Path]:
    """By the name that their results get: the stem, or the whole name where stems clash. A folder
    that has no clouds of its own is searched deeper, and named as dataset=folder names it."""
    if not path.exists():
        raise InputError(f"input={path} does not exist.")
    if path.is_file() or bags.is_bag(path):
        return {path.name if path.is_dir() else path.stem: path}
    if any(file.suffix.lower() in _SUFFIXES for file in path.glob("[!.]*")):
        files = files_under(path, _SUFFIXES, deep=False)
        names = [file.stem for file in files]
    else:
        files = files_under(path, _SUFFIXES)
        files = in_folders(files, path, CLOUD_FOLDERS) or files
        # The parts of a ROS 2 bag are read through its folder.
        files = [f.parent if f.with_name("metadata.yaml").is_file() else f for f in files]
        files = list(dict.fromkeys(files))
        names = [frame_name(file.relative_to(path).parts) for file in files]
    if not files:
        raise InputError(f"input={path} has no {', '.join(_SUFFIXES)} files.")
    counts = Counter(map(str.lower, names))
    return {
        name if counts[name.lower()] == 1 else file.relative_to(path).as_posix(): file
        for name, file in zip(names, files, strict=True)
    }
