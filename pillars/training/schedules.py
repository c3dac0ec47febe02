"""Optimisers with their schedules. Each is called with the parameters and the run's step count."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from torch import nn, optim
from torch.optim.lr_scheduler import LambdaLR, LRScheduler, OneCycleLR

from pillars.errors import InputError, reported_as, require_choice
from pillars.training.muon import Muon

Schedule = Callable[[Iterable[nn.Parameter], int], tuple[optim.Optimizer, LRScheduler | None]]
"""Parameters and the run's step count -> an optimiser, and its scheduler if it has one. That is
stepped after each optimiser step, or as the schedule's `interval` says."""


@dataclass(frozen=True)
class PartialSchedule:
    """Any torch optimiser and scheduler, each given all its arguments but the first."""

    optimizer: Callable[..., optim.Optimizer]
    scheduler: Callable[..., LRScheduler] | None = None
    interval: str = "epoch"

    def __post_init__(self) -> None:
        require_choice("scheduler.interval", self.interval, ("epoch", "step"))

    def __call__(
        self, parameters: Iterable[nn.Parameter], steps: int
    ) -> tuple[optim.Optimizer, LRScheduler | None]:
        with reported_as("The optimizer or scheduler cannot be built", TypeError, ValueError):
            optimizer = self.optimizer(parameters)
            return optimizer, None if self.scheduler is None else self.scheduler(optimizer)


@dataclass(frozen=True)
class OneCycle:
    """AdamW, up from lr / 10 over the first `rise` of the run and then down to lr / 1e5, while
    the momentum goes from 0.95 to 0.85 and back."""

    lr: float
    weight_decay: float = 0.01
    rise: float = 0.4
    _kind: ClassVar[type[optim.AdamW]] = optim.AdamW
    _curve: ClassVar[Literal["cos", "linear"]] = "cos"

    def __post_init__(self) -> None:
        if self.lr < 0 or self.weight_decay < 0 or not 0 < self.rise < 1:
            raise InputError("optimizer: lr and weight_decay cannot be negative, and 0 < rise < 1.")

    def __call__(
        self, parameters: Iterable[nn.Parameter], steps: int
    ) -> tuple[optim.Optimizer, LRScheduler]:
        optimizer = self._kind(
            parameters, self.lr, (0.95, 0.99), weight_decay=self.weight_decay, fused=True
        )
        rise = self.rise + 1e-9 * (self.rise * steps == 1)  # torch divides by rise * steps - 1
        return optimizer, OneCycleLR(
            optimizer, self.lr, steps, pct_start=rise, anneal_strategy=self._curve, div_factor=10.0
        )


class MuonCycle(OneCycle):
    """`OneCycle` in straight lines, with Muon for the convolutions."""

    _kind, _curve = Muon, "linear"


@dataclass(frozen=True)
class StepDecay:
    """Adam, with the rate multiplied by `factor` at each share of the run in `at`, and after
    `every` such share. `decoupled` makes it AdamW."""

    lr: float
    factor: float
    at: Sequence[float] = ()
    every: float | None = None
    warmup_steps: int = 0
    weight_decay: float = 0.0
    decoupled: bool = True

    def __call__(
        self, parameters: Iterable[nn.Parameter], steps: int
    ) -> tuple[optim.Optimizer, LRScheduler]:
        def multiplier(step: int) -> float:
            decays = sum(step / steps >= share for share in self.at)
            decays += int(step / steps / self.every + 1e-9) if self.every else 0
            return self.factor**decays * min((step + 1) / (self.warmup_steps + 1), 1)

        kind = optim.AdamW if self.decoupled else optim.Adam
        optimizer = kind(parameters, self.lr, weight_decay=self.weight_decay, fused=True)
        return optimizer, LambdaLR(optimizer, multiplier)
