"""`Objects` messages straight into arrays.

A validation set holds over ten million boxes. Through protobuf's Python objects they would take
minutes to read, and several times the memory.
"""

import numpy as np

from pillars.cpu.kernel import kernel

ROW = np.dtype(
    [
        ("boxes", "f8", 7),
        ("types", "i4"),
        ("scores", "f4"),
        ("unlabelled", "?"),
        ("points", "i4"),
        ("difficulty", "i4"),
    ],
    align=True,
)

_BOX_COLUMN = (-1, 0, 1, 2, 4, 3, 5, 6)  # by field number; width comes before length
_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5


def parse_objects(data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bytes -> a ROW per object, and (R, 4) for each run of objects from one frame: its first
    row, where its context name starts and stops in `data`, and its timestamp."""
    rows = np.zeros(_count(data), ROW)
    runs = np.empty((len(rows), 4), np.int64)  # mostly untouched, and so never resident
    return rows, runs[: _fill(data, rows, runs)].copy()


@kernel(inline="always")
def _varint(data: np.ndarray, at: int, end: int) -> tuple[int, int]:
    value = shift = 0
    while at < end and shift < 70:
        value |= (int(data[at]) & 127) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 128:
            return value, at
    raise ValueError("a number runs past its message")


@kernel
def _field(data: np.ndarray, at: int, end: int) -> tuple[int, int, int, int]:
    """-> the field's number, its wire type, its value (for bytes, their start), and its end."""
    tag, at = _varint(data, at, end)
    kind, value, size = tag & 7, 0, 0
    if kind == _VARINT:
        value, at = _varint(data, at, end)
    elif kind == _BYTES:
        size, at = _varint(data, at, end)
        value = at
    else:
        size = 8 if kind == _FIXED64 else 4 if kind == _FIXED32 else -1
    if tag < 8 or not 0 <= size <= end - at:
        raise ValueError("a field runs past its message")
    if kind != _BYTES:
        for byte in range(size):
            value |= int(data[at + byte]) << (8 * byte)
    return tag >> 3, kind, value, at + size


@kernel
def _count(data: np.ndarray) -> int:
    at = count = 0
    while at < len(data):
        number, kind, _, at = _field(data, at, len(data))
        if number > 2 or kind != _BYTES:
            raise ValueError("not an Objects message")
        count += number == 1
    return count


@kernel
def _fill_label(data: np.ndarray, at: int, end: int, row: np.void) -> None:
    while at < end:
        number, kind, value, at = _field(data, at, end)
        if number == 1 and kind == _BYTES:
            inner = value
            while inner < at:
                number, _, bits, inner = _field(data, inner, at)
                if number < len(_BOX_COLUMN):
                    row["boxes"][_BOX_COLUMN[number]] = np.int64(bits).view(np.float64)
        elif number == 3:
            row["types"] = value
        elif number == 5:
            row["difficulty"] = value
        elif number == 7:
            row["points"] = value


@kernel
def _fill(data: np.ndarray, rows: np.ndarray, runs: np.ndarray) -> int:
    end = count = run_count = 0
    while end < len(data):
        number, _, at, end = _field(data, end, len(data))
        if number != 1:
            continue
        row = rows[count]
        row["scores"] = 1
        start = stop = time = 0
        while at < end:
            number, kind, value, at = _field(data, at, end)
            if number == 1 and kind == _BYTES:
                _fill_label(data, value, at, row)
            elif number == 2:
                row["scores"] = np.int32(value).view(np.float32)
            elif number == 3:
                row["unlabelled"] = value != 0
            elif number == 4 and kind == _BYTES:
                start, stop = value, at
            elif number == 5:
                time = value
        last = runs[max(run_count - 1, 0)]
        same = run_count > 0 and time == last[3] and stop - start == last[2] - last[1]
        for byte in range(stop - start):
            same = same and data[start + byte] == data[last[1] + byte]
        if not same:
            run = runs[run_count]
            run[0], run[1], run[2], run[3] = count, start, stop, time
            run_count += 1
        count += 1
    return run_count
