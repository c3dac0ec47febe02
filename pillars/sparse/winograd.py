"""Winograd's 3x3 convolution, on the tiles that hold a live cell.

A tile is moved into a basis in which the convolution is one matrix product per element, and back:
4 times fewer multiplications with tiles of 4, and 2.25 times with tiles of 2. Larger tiles magnify
rounding more.
"""

import math
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
import torch
from torch import Tensor

from pillars.sparse import bases
from pillars.sparse.matrix import Matrix, block_matrix, on_onednn, padded
from pillars.sparse.rows import chunks, scratch
from pillars.sparse.vectors import LANES

Tiles = tuple[np.ndarray, np.ndarray]
"""The rows that each tile reads, and those that it writes. See `layout.tiles_of`."""

_LEAST_CHANNELS = 32  # with fewer, the transforms cost more than they save


def suits(weight: Tensor, dtype: torch.dtype) -> bool:
    """Whether a stride-1 convolution with this (N, C, k, k) weight is faster on tiles."""
    outputs, inputs, *kernel = weight.shape
    wide = min(inputs, outputs) >= _LEAST_CHANNELS and inputs % LANES == outputs % LANES == 0
    return wide and kernel == [3, 3] and on_onednn(weight.new_empty(0, dtype=dtype))


def tile_side(dtype: torch.dtype) -> int:
    """For training. Tiles of 4 would add a third to the rounding in bf16 gradients."""
    return 4 if dtype == torch.float32 else 2


def side_of(tiles: Tiles) -> int:
    return math.isqrt(tiles[1].shape[1])


def tile_weights(weight: Tensor, dtype: torch.dtype, side: int) -> Tensor:
    """(N, C, 3, 3) -> (elements of a tile, N, C)."""
    taps = weight.permute(2, 3, 0, 1).reshape(9, -1)
    return (_weight_basis(side) @ taps).to(dtype).unflatten(1, weight.shape[:2])


def convolve_tiles(
    table: Tensor, tiles: Tiles, multiply: Matrix, out: Tensor, bias: Tensor | None = None
) -> None:
    """Fill the live rows of `out`. With a `bias`, a ReLU follows it."""
    (sources, targets), elements = tiles, tiles[0].shape[1]
    ending = (torch.zeros(out.shape[1]), -np.inf) if bias is None else (bias, 0.0)
    for chunk in _chunks(sources, table, out):
        products = multiply(_by_tile(bases.enter, table, sources[chunk], elements))
        bases.leave(products.unflatten(1, (elements, -1)), targets[chunk], out, *ending)


def tile_gradients(
    table: Tensor, tiles: Tiles, weight: Tensor, grad: Tensor, totals: Tensor
) -> Tensor:
    """Add the table's gradient to `totals` -> the (N, 9 * C) gradient of the weight."""
    (sources, targets), elements, (outputs, inputs) = tiles, tiles[0].shape[1], weight.shape[:2]
    multiply = block_matrix(tile_weights(weight.transpose(0, 1), table.dtype, side_of(tiles)))
    sums = torch.zeros(elements, outputs, inputs)
    parts = min(torch.get_num_threads(), inputs // LANES)
    for chunk in _chunks(sources, table, grad):
        products = multiply(_by_tile(bases.leave_adjoint, grad, targets[chunk], elements))
        bases.enter_adjoint(products.unflatten(1, (elements, -1)), sources[chunk], totals, parts)
        left = _by_element(bases.leave_adjoint, grad, targets[chunk], elements, "gradients")
        sums += left.mT @ _by_element(bases.enter, table, sources[chunk], elements, "inputs")
    taps = _weight_basis(side_of(tiles)).T @ sums.flatten(1)
    return taps.view(9, outputs, inputs).transpose(0, 1).flatten(1)


def _chunks(sources: np.ndarray, *tables: Tensor) -> Iterator[slice]:
    width = max(table.shape[1] for table in tables) * tables[0].element_size()
    return chunks(len(sources), sources.shape[1] * width, tables[0].device)


def _by_tile(move: Callable[..., None], table: Tensor, rows: np.ndarray, elements: int) -> Tensor:
    """-> (T, elements * C), padded."""
    spread = scratch((padded(len(rows)), elements, table.shape[1]), table, "inputs")
    spread[len(rows) :] = 0
    move(table, rows, spread)
    return spread.flatten(1)


def _by_element(
    move: Callable[..., None], table: Tensor, rows: np.ndarray, elements: int, name: str
) -> Tensor:
    """-> (elements, T, C), padded. Products that sum over the tiles are several times faster so."""
    spread = scratch((elements, padded(len(rows)), table.shape[1]), table, name)
    spread[:, len(rows) :] = 0
    move(table, rows, spread.transpose(0, 1))
    return spread


@cache
def _weight_basis(side: int) -> Tensor:
    basis = bases.of(side).weight
    return torch.from_numpy(np.kron(basis, basis)).float()
