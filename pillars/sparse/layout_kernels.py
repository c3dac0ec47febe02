"""Passes over the (B, H, W) row numbers of a `Layout`."""

import numpy as np

from pillars.cpu.kernel import kernel


@kernel
def upsampled_index(index: np.ndarray, factor: int) -> np.ndarray:
    size, height, width = index.shape
    result = np.empty((size, height * factor, width * factor), np.int32)
    for frame in range(size):
        for y in range(height * factor):
            line, source = result[frame, y], index[frame, y // factor]
            for phase in range(factor):
                offset = y % factor * factor + phase
                for x in range(width):
                    line[np.uint64(x * factor + phase)] = source[x] * factor * factor + offset
    return result


@kernel
def live_windows(
    index: np.ndarray, ground: int, size: int, stride: int, padding: int, rows: int, columns: int
) -> np.ndarray:
    """The positions, among (B, rows, columns), of the windows that hold a live cell."""
    frames, height, width = index.shape
    found, count = np.empty(frames * rows * columns + 1, np.int64), 0
    tall = np.zeros(width + 2 * padding + size, np.uint8)
    wide, inner = np.empty(columns * stride, np.uint8), tall[padding : padding + width]
    for row in range(frames * rows):
        top = row % rows * stride - padding
        tall[:] = wide[:] = 0
        for y in range(max(top, 0), min(top + size, height)):
            line = index[row // rows, y]
            for x in range(width):
                inner[x] |= line[x] >= ground
        for shift in range(size):
            shifted = tall[shift:]
            for x in range((columns - 1) * stride + 1):
                wide[x] |= shifted[x]
        for column in range(columns):
            found[np.uint64(count)] = row * columns + column
            count += wide[np.uint64(column * stride)]
    return found[:count]


@kernel
def window_entries(
    index: np.ndarray,
    positions: np.ndarray,
    size: int,
    stride: int,
    padding: int,
    rows: int,
    columns: int,
) -> np.ndarray:
    """(N,) positions among (B, rows, columns) -> the (N, size * size) entries in their windows."""
    _, height, width = index.shape
    entries, flat = np.empty(len(positions) * size * size, np.int32), index.ravel()
    at = np.uint64(0)
    for position in positions:
        row, column = divmod(np.uint32(position), np.uint32(columns))
        frame, row = divmod(np.uint32(row), np.uint32(rows))
        top, left = np.int64(row) * stride - padding, np.int64(column) * stride - padding
        inside = 0 <= top <= height - size and 0 <= left <= width - size
        if inside and size == 3:  # the common case, unrolled by the compiler
            start = (np.int64(frame) * height + top) * width + left
            for tap in range(9):
                entries[at + np.uint64(tap)] = flat[np.uint64(start + tap // 3 * width + tap % 3)]
            at += np.uint64(9)
            continue
        for y in range(top, top + size):
            start = (np.int64(frame) * height + y) * width
            for x in range(left, left + size):
                on_map = inside or (0 <= y < height and 0 <= x < width)
                entries[at] = flat[np.uint64(start + x)] if on_map else -1
                at += np.uint64(1)
    return entries.reshape(len(positions), size * size)
