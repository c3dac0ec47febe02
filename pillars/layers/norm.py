"""BatchNorm over weighted rows and over processes, on any device."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pillars.cpu.jit import use_cpu_kernel
from pillars.distributed import all_reduce_sum, world_size
from pillars.layers import fused_norm
from pillars.layers import norm_kernels as kernels
from pillars.layers.recompute import recompute_with

_NO_COUNTS = torch.empty(0)


class BatchNorm(nn.modules.batchnorm._BatchNorm):
    """Normalises (N, C) rows or (B, C, ...) maps, with torch's own parameters and buffers.

    A row can count any number of times: not at all for a dropped point, and once per slot for a
    pillar's padding. If `synchronised`, the statistics span all processes. With `relu` built in,
    the CPU's backward pass needs only the input.
    """

    synchronised = relu = False

    def __init__(
        self, channels: int, eps: float = 1e-3, momentum: float = 0.01, relu: bool = False
    ) -> None:
        super().__init__(channels, eps, momentum)
        self.relu = relu

    def _check_input_dim(self, input: Tensor) -> None:
        """Any number of dimensions will do."""

    def forward(
        self, input: Tensor, counts: Tensor | None = None, defer_relu: bool = False
    ) -> Tensor:
        """`defer_relu` is for a caller that applies it later, to fewer values."""
        across = self.synchronised and world_size() > 1
        if not (self.training and (across or counts is not None or _has_kernels(input))):
            output = super().forward(input)
        elif _has_kernels(input):
            return self._with_kernels(input, counts, across)
        else:
            with torch.no_grad():
                moments = fused_norm.statistics(input, counts, across)
                self._track(*moments, may_be_empty=counts is not None or input.ndim == 2)
            arguments = self.weight, self.bias, moments, counts, self.eps, across
            output = fused_norm.Normalise.apply(input, *arguments)
        return output.relu_() if self.relu and not defer_relu else output

    def _with_kernels(self, input: Tensor, counts: Tensor | None, across: bool) -> Tensor:
        with torch.no_grad():
            total, mean, variance = _statistics(_rows(input), counts, across).to(self.weight.dtype)
            self._track(total, mean, variance, may_be_empty=True)
        floor = np.float32(0 if self.relu else -np.inf)
        form = _Form(mean, (variance + self.eps).rsqrt(), total, counts, floor, across)
        output = _Normalise.apply(input, self.weight, self.bias, form)
        if output.requires_grad:
            recompute_with(output, partial(form.apply, input.detach(), output.grad_fn.affine))
        return output

    def _track(self, total: Tensor, mean: Tensor, variance: Tensor, may_be_empty: bool) -> None:
        assert self.running_mean is not None and self.running_var is not None
        assert self.num_batches_tracked is not None
        self.num_batches_tracked += 1
        rate: Any = 1 / self.num_batches_tracked if self.momentum is None else self.momentum
        others = total - 1
        if may_be_empty:  # an empty cloud says nothing about the data
            rate, others = rate * (others > 0).to(mean.dtype), others.clamp(min=1)
        self.running_mean.lerp_(mean, rate)
        self.running_var.lerp_(variance.addcdiv(variance, others), rate)


def synchronise(module: nn.Module) -> None:
    """Make every BatchNorm in `module` span all processes, torch's plain ones too."""
    for child in module.children():
        plain = type(child) in (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)
        if plain and child.affine and child.track_running_stats:
            child.__class__ = BatchNorm  # in place, so that every reference to it follows
        if isinstance(child, BatchNorm):
            child.synchronised = True
        synchronise(child)


def _rows(x: Tensor) -> Tensor:
    """(B, C, ...) -> (N, C); a view if the channels are last in memory."""
    return x.movedim(1, -1).reshape(-1, x.shape[1]).contiguous()


def _shaped(rows: Tensor, like: Tensor) -> Tensor:
    return rows.view(like.movedim(1, -1).shape).movedim(-1, 1)


def _has_kernels(x: Tensor) -> bool:
    return use_cpu_kernel(x.detach()) and x.dtype != torch.float16


def _statistics(rows: Tensor, counts: Tensor | None, across: bool) -> Tensor:
    """(3, C) in double precision: the number of values, their mean, and their biased variance."""
    total = (
        rows.new_full((), len(rows), dtype=torch.double)
        if counts is None
        else counts.sum().double()
    )
    # torch's own kernel sums in fp32, and loses a digit over empty ground.
    parts = torch.empty(kernels.PARTS, 2, rows.shape[1], dtype=torch.double)
    kernels.moments(rows, _NO_COUNTS if counts is None else counts, parts)
    first, second = parts.sum(0)
    sums = torch.stack([total.expand_as(first), first, second])
    total, first, second = all_reduce_sum(sums) if across else sums
    mean = first / total.clamp(min=1)
    return torch.stack([total, mean, (second / total.clamp(min=1) - mean**2).clamp(min=0)])


@dataclass(frozen=True, eq=False)
class _Form:
    """One call's statistics and settings."""

    mean: Tensor
    inverse_deviation: Tensor
    total: Tensor
    counts: Tensor | None
    floor: np.float32  # 0 with a ReLU
    across: bool

    def affine(self, weight: Tensor, bias: Tensor) -> Tensor:
        return torch.stack([self.mean, weight * self.inverse_deviation, bias])

    def apply(self, x: Tensor, affine: Tensor) -> Tensor:
        rows = _rows(x)
        kernels.normalise(rows, affine, self.floor, out := torch.empty_like(rows))
        return out if x.ndim == 2 else _shaped(out, x)


class _Normalise(torch.autograd.Function):
    """`fused_norm.Normalise` with its ReLU, in the CPU's kernels."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, form: _Form) -> Tensor:
        ctx.save_for_backward(x)
        ctx.form, ctx.affine = form, form.affine(weight, bias)
        return form.apply(x, ctx.affine).detach()  # no view, so that it may be changed in place

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x,), form, (mean, scale, _) = ctx.saved_tensors, ctx.form, ctx.affine
        rows, grad = _rows(x), _rows(grad.to_dense())
        arguments = rows, ctx.affine, form.floor, grad
        parts = torch.empty(kernels.PARTS, 2, len(mean), dtype=torch.double)
        kernels.gradient_sums(*arguments, parts)
        sums = parts.sum(0).to(mean.dtype)
        sums[0] *= form.inverse_deviation
        line = (all_reduce_sum(sums) if form.across else sums) * -scale / form.total.clamp(min=1)
        line[0] *= form.inverse_deviation
        counts = _NO_COUNTS if form.counts is None else form.counts
        kernels.gradients(*arguments, counts, line, result := torch.empty_like(rows))
        return _shaped(result, x), sums[0], sums[1], None
