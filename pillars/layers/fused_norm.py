"""BatchNorm over weighted rows or over processes, from torch's fused kernels.

torch's own SyncBatchNorm runs only on GPUs, cannot weight rows, and waits for the device.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pillars.distributed import sum_across


def statistics(x: Tensor, counts: Tensor | None, across: bool) -> tuple[Tensor, Tensor, Tensor]:
    """(N, C) rows or (B, C, ...) maps -> (1,) how many values count, and their (C,) mean and biased
    variance, in fp32 at least."""
    dtype, size = torch.promote_types(x.dtype, torch.float32), x.numel() // x.shape[1]
    if counts is not None or not size:
        weights = x.new_zeros(0, dtype=dtype) if counts is None else counts.to(dtype)
        with torch.autocast(x.device.type, enabled=False):
            rows = x.movedim(1, -1).reshape(size, x.shape[1]).to(dtype)
            sums = torch.cat(
                [weights.sum(0, keepdim=True), weights @ rows, weights @ rows.square()]
            )
    else:
        if torch.compiler.is_compiling():
            variance, mean = torch.var_mean(x.to(dtype), [0, *range(2, x.ndim)], correction=0)
        else:  # the two unused buffers make it answer in their type
            unused = x.new_empty(2, x.shape[1], dtype=dtype)
            mean, variance = torch.batch_norm_update_stats(x, unused[0], unused[1], 0.0)
        sums = torch.cat([mean.new_ones(1), mean, variance.addcmul(mean, mean)]).mul_(size)
    if across:
        sum_across(sums)
    total = sums[:1]
    mean, second = (sums[1:] / (total if size and counts is None else total.clamp(min=1))).chunk(2)
    return total, mean, second.addcmul(mean, mean, value=-1).clamp_(min=0)


class Normalise(torch.autograd.Function):
    """Normalises by given statistics, and differentiates as if it had computed them."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        bias: Tensor,
        moments: tuple[Tensor, Tensor, Tensor],
        counts: Tensor | None,
        eps: float,
        across: bool,
    ) -> Tensor:
        total, mean, variance = moments
        ctx.save_for_backward(x, weight, total, mean, variance, counts)
        ctx.eps, ctx.across = eps, across
        return F.batch_norm(x, mean, variance, weight, bias, eps=eps)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, total, mean, variance, counts = ctx.saved_tensors
        inverse = (variance + ctx.eps).rsqrt_()
        if x.numel():
            _, for_weight, for_bias = torch.ops.aten.native_batch_norm_backward(
                grad, x, weight, None, None, mean, inverse, True, ctx.eps, [False, True, True]
            )
        else:
            for_weight, for_bias = torch.zeros_like(weight), torch.zeros_like(weight)
        sums, scale = torch.stack([for_weight, for_bias]), weight * inverse
        if ctx.across:
            sum_across(sums)
        # What the statistics' own change takes from each value's gradient is linear in the value.
        slope, level = sums.mul_(scale).div_(-total if counts is None else -total.clamp(min=1))
        result = F.batch_norm(x, mean, variance, slope, level, eps=ctx.eps)
        if counts is not None:
            result.mul_(counts[:, None])
        result.addcmul_(grad, scale.view(-1, *[1] * (x.ndim - 2)))
        return result, for_weight, for_bias, None, None, None, None
