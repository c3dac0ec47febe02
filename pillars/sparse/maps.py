"""Bird's-eye maps of any kind, and the few things that heads do with them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numba import prange
from torch import Tensor, nn

from pillars.cpu.jit import shared, threaded, widened
from pillars.sparse.compact_map import CompactMap
from pillars.sparse.convolution import working_dtype
from pillars.sparse.layout import Layout
from pillars.sparse.rows import new_totals, scatter_add


@dataclass(frozen=True, eq=False)
class SparseMap:
    """A (B, C, H, W) map that is zero but for the listed cells."""

    features: Tensor  # (P, C)
    cells: Tensor  # (P,) positions in the flattened (B, H, W); one past its end where unused
    shape: tuple[int, int, int]  # B, H, W


Map = Tensor | SparseMap | CompactMap


def densify(bev: Map) -> Tensor:
    """A (B, C, H, W) tensor; channels last in memory if it was not one."""
    if not isinstance(bev, SparseMap):
        return bev.dense() if isinstance(bev, CompactMap) else bev
    rows = bev.features.to(working_dtype(bev.features))
    size, count = math.prod(bev.shape), rows.shape[0]
    if torch.compiler.is_compiling() and not rows.requires_grad:  # one pass over the canvas
        index = bev.cells.new_full((size + 1,), count)
        index = index.scatter(0, bev.cells, torch.arange(count, device=rows.device))
        canvas = F.embedding(index[:-1], F.pad(rows, (0, 0, 0, 1)))
    else:
        canvas = rows.new_zeros(size + 1, rows.shape[1]).index_put_((bev.cells,), rows)[:-1]
    return canvas.view(*bev.shape, rows.shape[1]).permute(0, 3, 1, 2)


def compact(bev: Map) -> CompactMap:
    """Any map on the CPU as a `CompactMap`."""
    if isinstance(bev, SparseMap):
        return CompactMap(bev.features, Layout.of(bev.cells.numpy(), bev.shape))
    return bev if isinstance(bev, CompactMap) else CompactMap.of(bev)


def join(maps: Sequence[Any]) -> Any:
    """Maps of one stride, concatenated along the channels."""
    if len(maps) == 1:
        return maps[0]
    return CompactMap.join(maps) if _all_compact(maps) else torch.cat([*map(densify, maps)], 1)


def rows_at(bev: Any, cells: Tensor) -> Tensor:
    """Positions in the flattened (B, H, W), of any shape -> their (..., C) features, in fp32."""
    if isinstance(bev, CompactMap):
        return bev.at(cells).float()
    return F.embedding(cells, _rows(bev)).float()


def project(maps: Sequence[Any], layer: nn.Linear) -> Tensor:
    """`layer` at every cell of `join(maps)`, which is never built -> (B * H * W, N)."""
    weights = layer.weight.split([bev.shape[1] for bev in maps], 1)
    if not _all_compact(maps):
        parts = map(F.linear, (_rows(densify(bev)) for bev in maps), weights)
        return sum(parts, 0 if layer.bias is None else layer.bias)
    maps = [bev.with_zero_row() for bev in maps]
    indices = [torch.from_numpy(bev.layout.index).view(-1, 1) for bev in maps]
    bias = layer.weight.new_zeros(layer.out_features) if layer.bias is None else layer.bias
    tables = [bev.projected(weight) for bev, weight in zip(maps, weights, strict=True)]
    return _SumOfRows.apply(indices, bias, *tables)


def _all_compact(maps: Sequence[Any]) -> bool:
    return all(isinstance(bev, CompactMap) for bev in maps)


def _rows(bev: Tensor) -> Tensor:
    return bev.permute(0, 2, 3, 1).flatten(0, 2)


class _SumOfRows(torch.autograd.Function):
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
