"""Reductions over groups of rows, such as the points of each pillar."""

from typing import Any

import torch
from torch import Tensor

from pillars.device import HAS_TRITON


def scatter_max(values: Tensor, groups: Tensor, count: int, floor: float = 0) -> Tensor:
    """(N, ...) values and their (N,) groups -> (count, ...) maxima, each at least `floor`."""
    if values.is_cuda and HAS_TRITON and values.ndim == 2 and values.dtype == torch.float32:
        return torch.ops.pillars.scatter_max(values, groups, count, floor)
    return _with_tensors(values, groups, count, floor)


def _with_tensors(values: Tensor, groups: Tensor, count: int, floor: float) -> Tensor:
    index = groups.view(-1, *[1] * (values.ndim - 1)).expand_as(values)
    maxima = values.new_full((count, *values.shape[1:]), floor)
    return maxima.scatter_reduce(0, index, values, "amax")


def _on_cuda(values: Tensor, groups: Tensor, count: int, floor: float) -> Tensor:
    from pillars.geometry.groups_triton import scatter_max

    with torch.cuda.device(values.device):
        return scatter_max(values, groups, count, floor)


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    values, groups, _, ctx.floor = inputs
    ctx.save_for_backward(values, groups, output)


def _gradient(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    """As torch has it, the values that tie for a maximum share its gradient, the floor too."""
    values, groups, maxima = ctx.saved_tensors
    wins = (values == maxima.index_select(0, groups)).to(grad.dtype)
    winners = (maxima == ctx.floor).to(grad.dtype).index_add(0, groups, wins)
    return wins * (grad / winners).index_select(0, groups), None, None, None


_NAME = "pillars::scatter_max"
torch.library.define(_NAME, "(Tensor values, Tensor groups, SymInt count, float floor) -> Tensor")
torch.library.impl(_NAME, "cpu", _with_tensors)
torch.library.impl(_NAME, "cuda", _on_cuda)
torch.library.register_fake(_NAME, lambda rows, _, count, __: rows.new_empty(count, rows.shape[1]))
torch.library.register_autograd(_NAME, _gradient, setup_context=_remember)
