"""Bird's-eye maps of any kind, and the few things that heads do with them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pillars.sparse.compact_map import CompactMap
from pillars.sparse.convolution import working_dtype
from pillars.sparse.layout import Layout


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
    return maps[0].join(maps) if _all_compact(maps) else torch.cat([*map(densify, maps)], 1)


def rows_at(bev: Any, cells: Tensor) -> Tensor:
    """Positions in the flattened (B, H, W), of any shape -> their (..., C) features, in fp32."""
    if isinstance(bev, CompactMap):
        return bev.at(cells).float()
    return F.embedding(cells, _rows(bev)).float()


def project(maps: Sequence[Any], *layers: nn.Linear) -> Tensor:
    """The `layers`, side by side, at every cell of `join(maps)`, which is never built
    -> (B * H * W, N)."""
    weights = _cat([layer.weight for layer in layers]).split([bev.shape[1] for bev in maps], 1)
    bias = _cat([_bias(layer) for layer in layers])
    if _all_compact(maps):
        return maps[0].summed(maps, weights, bias)
    return sum(map(F.linear, (_rows(densify(bev)) for bev in maps), weights), bias)


def _bias(layer: nn.Linear) -> Tensor:
    return layer.weight.new_zeros(layer.out_features) if layer.bias is None else layer.bias


def _cat(parts: list[Tensor]) -> Tensor:
    return torch.cat(parts) if len(parts) > 1 else parts[0]


def _all_compact(maps: Sequence[Any]) -> bool:
    return all(isinstance(bev, CompactMap) for bev in maps)


def _rows(bev: Tensor) -> Tensor:
    return bev.permute(0, 2, 3, 1).flatten(0, 2)
