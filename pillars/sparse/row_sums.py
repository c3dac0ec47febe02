"""The sum of several maps' rows at every cell."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from pillars.cpu.jit import shared, threaded, widened
from pillars.sparse.rows import new_totals, scatter_add


class SumOfRows(torch.autograd.Function):
    """The bias plus one row of each table, for each cell, in a single pass."""

    @staticmethod
    def forward(ctx: Any, indices: Sequence[Tensor], bias: Tensor, *tables: Tensor) -> Tensor:
        ctx.indices, ctx.likes = indices, [t.new_empty(()).expand_as(t) for t in tables]
        total = bias.new_empty(len(indices[0]), len(bias))
        _sum_rows(tuple(map(shared, tables)), tuple(map(shared, indices)), bias, total)
        return total

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        totals = [new_totals(like) for like in ctx.likes]
        for total, index in zip(totals, ctx.indices, strict=True):
            scatter_add(total, index, grad)
        return None, grad.sum(0), *totals


@threaded
def _sum_rows(tables: Any, indices: Any, bias: np.ndarray, out: np.ndarray) -> None:
    for cell in prange(len(out)):
        for channel in range(len(bias)):
            out[cell, channel] = bias[channel]
        for level in range(len(tables)):
            table, row = tables[level], np.uint64(indices[level][cell, 0])
            for channel in range(len(bias)):
                out[cell, channel] += widened(table[row, channel])
