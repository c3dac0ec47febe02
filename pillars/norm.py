"""BatchNorm over weighted rows and over processes, on any device."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pillars.distributed import summed, world_size
from pillars.recompute import attach_recipe

_CPU_ROWS = 8192  # taken at once, so that they stay in the cache between passes


class BatchNorm(nn.modules.batchnorm._BatchNorm):
    """Normalises (N, C) rows or (B, C, ...) maps, with torch's own parameters and buffers.

    A row can count any number of times: not at all for a dropped point, and once per slot for a
    pillar's padding. If `synchronised`, the statistics span all processes. With `relu` built in,
    the backward pass needs only the input.
    """

    synchronised = relu = False

    def __init__(
        self, channels: int, eps: float = 1e-3, momentum: float = 0.01, relu: bool = False
    ) -> None:
        super().__init__(channels, eps, momentum)
        self.relu = relu

    def _check_input_dim(self, input: Tensor) -> None:
        """Any number of dimensions will do."""

    def forward(self, input: Tensor, counts: Tensor | None = None) -> Tensor:
        across = self.synchronised and world_size() > 1
        if not self.training or not (across or counts is not None or input.device.type == "cpu"):
            output = super().forward(input)
            return output.relu_() if self.relu else output
        with torch.no_grad():
            total, mean, variance = _statistics(_rows(input), counts, across).to(self.weight.dtype)
            self._track(mean, variance, total)
        form = _Form(mean, variance, total, counts, self.eps, self.relu, across)
        output = _Normalise.apply(input, self.weight, self.bias, form)
        if output.requires_grad:
            sources = input.detach(), self.weight.detach(), self.bias.detach()
            attach_recipe(output, partial(form.apply, *sources))
        return output

    def _track(self, mean: Tensor, variance: Tensor, total: Tensor) -> None:
        assert self.running_mean is not None and self.running_var is not None
        assert self.num_batches_tracked is not None
        self.num_batches_tracked += 1
        momentum = 1 / self.num_batches_tracked if self.momentum is None else self.momentum
        rate = momentum * (total > 1).to(mean.dtype)  # an empty cloud says nothing about the data
        self.running_mean.lerp_(mean, rate)
        self.running_var.lerp_(variance * total / (total - 1).clamp(min=1), rate)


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
    return x.movedim(1, -1).reshape(-1, x.shape[1])


def _chunks(rows: Tensor) -> list[slice]:
    step = _CPU_ROWS if rows.device.type == "cpu" else max(len(rows), 1)
    return [slice(start, start + step) for start in range(0, len(rows), step)]


def _statistics(rows: Tensor, counts: Tensor | None, across: bool) -> Tensor:
    """(3, C) in double precision: the number of values, their mean, and their biased variance."""
    dtype = torch.promote_types(rows.dtype, torch.float32)
    zero = torch.zeros(rows.shape[1], dtype=dtype, device=rows.device)
    parts = [torch.stack([zero, zero, zero])]
    for chunk in _chunks(rows):
        part = rows[chunk]
        if counts is None and part.dtype == dtype and part.device.type == "cpu":
            # torch's own kernel adds row by row, and loses a digit or two over empty ground.
            mean = part.mean(0)
            parts.append(torch.stack([zero + len(part), mean, (part - mean).square_().mean(0)]))
        elif counts is None:
            # Buffers in fp32 make it answer in fp32 for a bf16 input.
            moments = torch.batch_norm_update_stats(part, zero.clone(), zero.clone(), 0.0)
            parts.append(torch.stack([zero + len(part), *moments]))
        else:
            count = counts[chunk].sum()
            shares = counts[chunk, None] / count.clamp(min=1)
            mean = (part * shares).sum(0)
            variance = (part - mean).square_().mul_(shares).sum(0)
            parts.append(torch.stack([zero + count, mean, variance]))
    count, mean, variance = torch.stack(parts, 1).double()
    sums = torch.stack([count, count * mean, count * (variance + mean**2)]).sum(1)
    total, first, second = summed(sums) if across else sums
    mean = first / total.clamp(min=1)
    return torch.stack([total, mean, (second / total.clamp(min=1) - mean**2).clamp(min=0)])


@dataclass(frozen=True, eq=False)
class _Form:
    """One call's statistics and settings."""

    mean: Tensor
    variance: Tensor
    total: Tensor
    counts: Tensor | None
    eps: float
    relu: bool
    across: bool

    def affine(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return F.batch_norm(x, self.mean, self.variance, weight, bias, eps=self.eps)

    def apply(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        y = self.affine(x, weight, bias)
        return y.relu_() if self.relu else y


class _Normalise(torch.autograd.Function):
    """Normalises by given statistics, and differentiates as if it had computed them."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, form: _Form) -> Tensor:
        ctx.save_for_backward(x, weight, bias)
        ctx.form = form
        return form.apply(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight, bias), form, aten = ctx.saved_tensors, ctx.form, torch.ops.aten
        rows, grad_rows = _rows(x), _rows(grad)
        chunks = _chunks(rows)
        inverse_deviation = (form.variance + form.eps).rsqrt()
        statistics = form.mean, form.variance, form.mean, inverse_deviation

        result, sums = (
            torch.empty_like(grad_rows, memory_format=torch.contiguous_format),
            weight.new_zeros(2, len(weight)),
        )
        for chunk in chunks:
            if form.relu:
                before_relu = form.affine(rows[chunk], weight, bias)
                aten.threshold_backward(grad_rows[chunk], before_relu, 0, grad_input=result[chunk])
            else:
                result[chunk] = grad_rows[chunk]
            _, *parts = aten.native_batch_norm_backward(
                result[chunk],
                rows[chunk],
                weight,
                *statistics,
                False,
                form.eps,
                [False, True, True],
            )
            sums += torch.stack(parts)

        scale = weight * inverse_deviation
        slope, shift = (summed(sums) if form.across else sums) * -scale / form.total.clamp(min=1)
        scale = scale.to(result.dtype)
        for chunk in chunks:
            through_statistics = form.affine(rows[chunk], slope, shift)
            if form.counts is not None:
                through_statistics *= form.counts[chunk, None]
            torch.addcmul(through_statistics, result[chunk], scale, out=result[chunk])
        return result.view(x.movedim(1, -1).shape).movedim(-1, 1), sums[0], sums[1], None
