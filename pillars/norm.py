"""BatchNorm over weighted rows and over processes, on any device."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pillars.distributed import summed, world_size


class BatchNorm(nn.modules.batchnorm._BatchNorm):
    """Normalises (N, C) rows or (B, C, ...) maps, with torch's own parameters and buffers.

    A row can count any number of times: not at all for a dropped point, and once per slot for a
    pillar's padding. If `synchronised`, the statistics span all processes.
    """

    synchronised = False

    def __init__(self, channels: int, eps: float = 1e-3, momentum: float = 0.01) -> None:
        super().__init__(channels, eps, momentum)

    def _check_input_dim(self, input: Tensor) -> None:
        """Any number of dimensions will do."""

    def forward(self, input: Tensor, counts: Tensor | None = None) -> Tensor:
        across = self.synchronised and world_size() > 1
        if not self.training or (counts is None and not across):
            return super().forward(input)
        with torch.no_grad():
            mean, variance, total = _statistics(input, counts, across)
            self._track(mean, variance, total)
        return _Normalise.apply(
            input, self.weight, self.bias, mean, variance, total, counts, self.eps, across
        )

    def _track(self, mean: Tensor, variance: Tensor, total: Tensor) -> None:
        assert self.running_mean is not None and self.running_var is not None
        assert self.num_batches_tracked is not None
        self.num_batches_tracked += 1
        momentum = 1 / self.num_batches_tracked if self.momentum is None else self.momentum
        rate = momentum * (total > 1)  # an empty cloud says nothing about the data
        self.running_mean.lerp_(mean, rate)
        self.running_var.lerp_(variance * total / (total - 1).clamp(min=1), rate)


def synchronise(module: nn.Module) -> None:
    """Make every BatchNorm in `module` span all processes, torch's plain ones too."""
    for name, child in module.named_children():
        plain = type(child) in (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)
        if plain and child.affine and child.track_running_stats:
            replacement = BatchNorm(1)
            vars(replacement).update(vars(child))
            setattr(module, name, child := replacement)
        if isinstance(child, BatchNorm):
            child.synchronised = True
        synchronise(child)


def _statistics(x: Tensor, counts: Tensor | None, across: bool) -> tuple[Tensor, Tensor, Tensor]:
    """(C,) mean, (C,) biased variance, and the number of values behind them."""
    if counts is None:
        total = torch.tensor(x.numel() / x.shape[1], device=x.device)
        variance, mean = torch.var_mean(x.float(), [0, *range(2, x.ndim)], correction=0)
    else:
        total = counts.sum()
        shares = (counts / total.clamp(min=1))[:, None]
        mean = (x * shares).sum(0)
        variance = (x - mean).square_().mul_(shares).sum(0)
    if across:
        # In double precision, since the variance is recovered from a difference of squares.
        mean = mean.double()
        sums = summed(torch.stack([torch.ones_like(mean), mean, variance + mean**2]) * total)
        total = sums[0, 0].float()
        mean, square = sums[1:] / total.clamp(min=1)
        mean, variance = mean.float(), (square - mean**2).clamp(min=0).float()
    return mean, variance, total


class _Normalise(torch.autograd.Function):
    """Normalises by given statistics, and differentiates as if it had computed them."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, *rest: Any) -> Tensor:
        mean, variance, total, counts, ctx.eps, ctx.across = rest
        ctx.save_for_backward(x, weight, mean, variance, total, counts)
        return F.batch_norm(x, mean, variance, weight, bias, eps=ctx.eps)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        x, weight, mean, variance, total, counts = ctx.saved_tensors
        inverse_deviation = (variance + ctx.eps).rsqrt()
        if not x.numel():
            grad_x, grad_weight, grad_bias = torch.zeros_like(x), 0 * weight, 0 * weight
        else:
            grad_x, grad_weight, grad_bias = torch.ops.aten.native_batch_norm_backward(
                grad, x, weight, mean, variance, mean, inverse_deviation, False, ctx.eps, [True] * 3
            )
        sums = torch.stack([grad_weight, grad_bias])
        scale = weight * inverse_deviation / total.clamp(min=1)
        slope, shift = (summed(sums) if ctx.across else sums) * scale
        through_statistics = F.batch_norm(x, mean, variance, slope, shift, eps=ctx.eps)
        if counts is not None:
            through_statistics *= counts[:, None]
        return grad_x.sub_(through_statistics), grad_weight, grad_bias, *[None] * 6
