"""The Point Cloud Library's format, in its ascii, binary and compressed forms."""

import io
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pillars.cpu.kernel import kernel
from pillars.io.cloud import reading, require_point_count

_MAX_EXPANSION = 100  # LZF cannot compress further than this


def read_pcd(path: Path) -> dict[str, np.ndarray]:
    """Each single-valued field as an (N,) array, by lower-case name."""
    with reading(path, "PCD file", struct.error), path.open("rb") as file:
        header = _read_header(file)
        points = int(header["points"][0]) if "points" in header else _organised_count(header)
        require_point_count(path, points)
        return _read_fields(header, points, file.read())


def write_pcd(path: Path, points: np.ndarray, fields: Sequence[str]) -> None:
    """(N, len(fields)) points, as binary float32."""
    width, count = len(fields), len(points)
    header = (
        f"# .PCD v0.7 - Point Cloud Data file format\nVERSION 0.7\nFIELDS {' '.join(fields)}\n"
        f"SIZE{' 4' * width}\nTYPE{' F' * width}\nCOUNT{' 1' * width}\nWIDTH {count}\nHEIGHT 1\n"
        f"VIEWPOINT 0 0 0 1 0 0 0\nPOINTS {count}\nDATA binary\n"
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(header.encode() + points.astype("<f4").tobytes())


def _read_header(file: BinaryIO) -> dict[str, list[str]]:
    header = {}
    for line in file:
        if words := line.decode("utf-8-sig", "replace").lower().split():
            header[words[0]] = words[1:]
            if words[0] == "data":
                return header
    raise ValueError("its header has no DATA line")


def _read_fields(header: dict[str, list[str]], points: int, body: bytes) -> dict[str, np.ndarray]:
    names, form = header["fields"], header["data"][0]
    counts = [int(count) for count in header.get("count", ["1"] * len(names))]
    types = [np.dtype(f"<{t}{s}") for t, s in zip(header["type"], header["size"], strict=True)]
    layout = np.dtype(
        [(f"f{i}", t, (n,)) for i, (t, n) in enumerate(zip(types, counts, strict=True))]
    )

    if form == "ascii":
        values = np.loadtxt(io.BytesIO(body)) if body.strip() else np.zeros(0)
        if values.size != points * sum(counts):
            raise ValueError(
                f"{points} points need {points * sum(counts)} values, not {values.size}"
            )
        blocks = np.split(values.reshape(points, sum(counts)), np.cumsum(counts)[:-1], 1)
    elif form == "binary":
        if points * layout.itemsize > len(body):
            raise ValueError(f"it claims {points:,} points, more than it holds")
        records = np.frombuffer(body, layout, points)
        blocks = [records[f"f{i}"] for i in range(len(names))]
    elif form == "binary_compressed":
        packed, unpacked = struct.unpack_from("<II", body)
        if unpacked > min(_MAX_EXPANSION * len(body), points * layout.itemsize):
            raise ValueError("it claims more data than it can hold")
        data = _inflate(np.frombuffer(body, np.uint8, packed, 8).copy(), unpacked)
        blocks, offset = [], 0
        for name, dtype, count in zip(names, types, counts, strict=True):
            count *= name != "_" or unpacked == points * layout.itemsize  # PCL omits padding here
            blocks.append(np.frombuffer(data, dtype, points * count, offset).reshape(points, count))
            offset += blocks[-1].nbytes
    else:
        raise ValueError(f"DATA {form} is unknown")
    return {n: b[:, 0] for n, b in zip(names, blocks, strict=True) if n != "_" and b.shape[1] == 1}


def _organised_count(header: dict[str, list[str]]) -> int:
    return int(header["width"][0]) * int(header["height"][0])


@kernel(boundscheck=True)
def _inflate(packed: np.ndarray, size: int) -> np.ndarray:
    """LZF: runs of literal bytes, and copies of earlier output."""
    out = np.empty(size, np.uint8)
    read = written = 0
    while read < len(packed):
        control = int(packed[read])
        read += 1
        if control < 32:
            source, start, length = packed, read, control + 1
            read += length
        else:
            length = (control >> 5) + 2
            if length == 9:
                length += int(packed[read])
                read += 1
            source, start = out, written - ((control & 31) << 8) - int(packed[read]) - 1
            read += 1
        if start < 0:
            break
        for step in range(length):
            out[written + step] = source[start + step]
        written += length
    if written != size:
        raise ValueError("its compressed data is damaged")
    return out
