"""The clouds that `input=` names: a file, a bag, or a folder of either."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from copy import copy
from itertools import islice
from pathlib import Path
from typing import Any

from pillars.errors import InputError
from pillars.io import bags
from pillars.io.cloud import Cloud, Columns
from pillars.io.listing import Listing, Unused, distinct_names, frame_name
from pillars.io.point_cloud2 import message_columns
from pillars.io.points import SUFFIXES, columns_by_name, read_columns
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
        self.files, self.unused = _named_files(path)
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

    def named(self, names: Collection[str]) -> Iterator[tuple[str, Cloud | InputError]]:
        """Just these clouds. A bag is read up to the last of them."""
        files = {n: path for n, path in self.files.items() if n in names or bags.is_bag(path)}
        return islice((entry for entry in self.only(files) if entry[0] in names), len(names))

    def only(self, files: dict[str, Path]) -> "Sources":
        part = copy(self)
        part.files = files
        return part

    def _stored(self, path: Path) -> Columns:
        dtype = self.dtype or ("float32" if columns_by_name(path) else self.form.dtype)
        return read_columns(path, self.columns, dtype, assumed=self.form.columns)

    def _messages(self, bag: str, path: Path) -> Iterator[tuple[str, Cloud | InputError]]:
        number = -1
        for number, message in enumerate(bags.read_messages(path, self.topic)):
            name, source = message_name(bag, number, message.header), f"{path}, message {number}"
            try:
                stored = message_columns(message, source)
                yield name, Cloud.of(stored, source, self.fields, self.optional)
            except InputError as error:
                yield name, error
        if number < 0:
            raise InputError(f"{path} has a topic for clouds, but no message on it.")


def message_name(bag: str, number: int, header: Any) -> str:
    return f"{bag}_{number:06}_{header.stamp.sec}.{header.stamp.nanosec:09}"


def _named_files(path: Path) -> tuple[dict[str, Path], Unused]:
    """-> the clouds and bags, by the name that their results get, and all the other files."""
    if not path.exists():
        raise InputError(f"input={path} does not exist.")
    if path.is_file() or bags.is_bag(path):
        return {frame_name([path.absolute().name]): path}, Unused()
    listing = Listing.of(path)
    for parts in listing.others.values():
        listing.unused.add_other(parts)
    if not (files := listing.clouds | listing.bags):
        causes = [f"input={path} has no cloud or bag ({', '.join(_SUFFIXES)})."]
        raise InputError(" ".join([*causes, *listing.unused.notes()]))
    return distinct_names(files), listing.unused
