"""Moving rows between tables, on any device. A row number of -1 stands for zeros."""

import math
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from pillars.cpu.jit import threaded, use_cpu_kernel, widened
from pillars.sparse.matrix import on_onednn, padded

_CHUNK_BYTES = {"cpu": 2**22, "cuda": 2**28}  # a CPU's stays in its cache between passes
_scratch = threading.local()


def chunks(count: int, row_bytes: int, device: torch.device) -> Iterator[slice]:
    """Equal runs of `count` rows, for work that spreads each over `row_bytes`."""
    most = max(_CHUNK_BYTES.get(device.type, 2**26) // row_bytes, 256)
    step = padded(-(-count // -(-count // most))) if count else 1
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def scratch(shape: tuple[int, ...], like: Tensor, name: str) -> Tensor:
    """Memory that is this thread's until it asks for `name` again."""
    size = math.prod(shape) * like.element_size()
    if not hasattr(_scratch, name) or getattr(_scratch, name).numel() < size:
        with torch.inference_mode(False):
            setattr(_scratch, name, torch.empty(size, dtype=torch.uint8))
    return getattr(_scratch, name)[:size].view(like.dtype).view(shape)


def operand(table: Tensor, index: Tensor | None, chunk: slice, name: str = "inputs") -> Tensor:
    """A chunk of (M, taps) `index` -> its rows side by side, to be multiplied at once: they may be
    padded, and lie in scratch memory. Without `index`, that chunk of the table itself."""
    count = chunk.stop - chunk.start
    if not (on_onednn(table) or table.dtype == torch.uint8):
        return table[chunk] if index is None else gather(table, index[chunk])
    if index is None and padded(count) == count:
        return table[chunk]
    width = table.shape[1] * (1 if index is None else index.shape[1])
    rows = scratch((padded(count), width), table, name)
    rows[count:] = 0
    if index is None:
        rows[:count] = table[chunk]
    else:
        _gather(table.view(torch.uint8), index[chunk], rows.view(torch.uint8))
    return rows


def gather(table: Tensor, index: Tensor) -> Tensor:
    """(R, C) rows and (M, taps) int32 numbers -> (M, taps * C)."""
    if not use_cpu_kernel(index) and len(table):
        return torch.where(index[..., None] < 0, 0, table[index]).flatten(1)
    rows = table.new_zeros(len(index), index.shape[1] * table.shape[1])
    if len(table) and len(index):
        _gather(table.contiguous().view(torch.uint8), index, rows.view(torch.uint8))
    return rows


def scatter_add(totals: Tensor, index: Tensor, rows: Tensor) -> None:
    """The adjoint of `gather`, into (R, C) `totals`. `rows` may be padded."""
    if use_cpu_kernel(index) and rows.dtype != torch.float16:
        _scatter_add(totals, index, rows.contiguous(), torch.get_num_threads())
        return
    present = (index.flatten() >= 0).nonzero()[:, 0]
    parts = rows[: len(index)].reshape(-1, totals.shape[1])[present]
    totals.index_add_(0, index.flatten()[present], parts.to(totals.dtype))


def new_totals(table: Tensor) -> Tensor:
    """Zeros to sum a gradient in. A ground row takes thousands of terms, too many for bf16."""
    return table.new_zeros(table.shape, dtype=torch.promote_types(table.dtype, torch.float32))


class Take(torch.autograd.Function):
    """`gather`, with a gradient."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, index: Tensor) -> Tensor:
        ctx.index, ctx.like = index, table.new_empty(()).expand_as(table)
        return gather(table, index)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        scatter_add(totals := new_totals(ctx.like), ctx.index, grad)
        return totals.to(grad.dtype), None


@threaded
def _gather(table: np.ndarray, index: np.ndarray, out: np.ndarray) -> None:
    width, taps = np.uint64(table.shape[1]), index.shape[1]
    for row in prange(len(index)):
        for tap in range(taps):
            source, start = index[row, tap], np.uint64(tap) * width
            if source < 0:
                for byte in range(width):
                    out[row, start + byte] = 0
            else:
                for byte in range(width):
                    out[row, start + byte] = table[np.uint64(source), byte]


@threaded
def _scatter_add(totals: np.ndarray, index: np.ndarray, rows: np.ndarray, parts: int) -> None:
    width = np.uint64(totals.shape[1])
    for part in prange(parts):  # each owns every so many blocks of rows
        for row in range(len(index)):
            for tap in range(index.shape[1]):
                target, start = index[row, tap], np.uint64(tap) * width
                if target >= 0 and np.uint32(target >> 6) % np.uint32(parts) == part:
                    for channel in range(width):
                        totals[np.uint64(target), channel] += widened(rows[row, start + channel])
