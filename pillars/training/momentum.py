"""A higher momentum for BatchNorm's running statistics at the start of a run."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm


class MomentumWarmup:
    """A momentum of 0.01 would still hold a third of its arbitrary start after 100 steps, so early
    on the statistics span only the last tenth of the run so far.

    Each layer keeps its own momentum, since a compiled one would be compiled again for every value.
    Its update is stretched afterwards instead.
    """

    def __init__(self, norms: Iterable[_BatchNorm]) -> None:
        self._norms = [norm for norm in norms if norm.momentum and norm.track_running_stats]
        self._statistics: list[Tensor] = []

    @torch.no_grad()
    def before_pass(self, passes: int) -> None:
        wanted = 10 / (10 + passes)
        norms: list = [norm for norm in self._norms if (norm.momentum or 1) < wanted]
        self._statistics = [s for norm in norms for s in (norm.running_mean, norm.running_var)]
        if norms:
            self._before = torch._foreach_mul(self._statistics, 1.0)
            self._stretches = [wanted / norm.momentum for norm in norms for _ in range(2)]

    @torch.no_grad()
    def after_pass(self) -> None:
        if statistics := self._statistics:
            torch._foreach_sub_(statistics, self._before)
            torch._foreach_mul_(statistics, self._stretches)
            torch._foreach_add_(statistics, self._before)
            torch._foreach_clamp_min_(statistics[1::2], 0.0)  # against rounding
        self._statistics = []
