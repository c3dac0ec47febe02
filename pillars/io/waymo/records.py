"""TFRecord files: a length, its checksum, a payload and its checksum, over and over."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import google_crc32c

from pillars.errors import InputError

_HEADER, _FOOTER = 12, 4


def read_records(path: Path, offset: int = 0) -> Iterator[tuple[int, bytes]]:
    """The offset and the payload of each record, from the one at `offset` on."""
    size = path.stat().st_size
    with path.open("rb") as file:
        file.seek(offset)
        while offset < size:
            header = file.read(_HEADER)
            if len(header) == _HEADER and header[8:] != _checksum(header[:8]):
                raise _damaged(path, "corrupt, or not a TFRecord file,", offset)
            length = int.from_bytes(header[:8], "little")
            if offset + _HEADER + length + _FOOTER > size:
                raise _damaged(path, "truncated", offset)
            payload = file.read(length)
            if file.read(_FOOTER) != _checksum(payload):
                raise _damaged(path, "corrupt", offset)
            yield offset, payload
            offset += _HEADER + length + _FOOTER


def write_record(file: BinaryIO, payload: bytes) -> None:
    length = struct.pack("<Q", len(payload))
    file.writelines([length, _checksum(length), payload, _checksum(payload)])


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _damaged(path: Path, state: str, offset: int) -> InputError:
    return InputError(f"{path} is {state} in the record at byte {offset}. Download it again.")
