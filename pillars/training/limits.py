"""How much a run trains, and on how many processes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self


@dataclass(frozen=True)
class Limits:
    """The arguments of Lightning's Trainer that decide which frames each step gets."""

    processes: int = 1
    max_epochs: int | None = None
    max_steps: int | None = None
    steps_per_epoch: int | float = 1.0  # at most; a float is a share of the epoch
    overfit: bool = False  # the same frames in every epoch, without augmentation

    @classmethod
    def of_settings(cls, trainer: Mapping[str, Any], processes: int) -> Self:
        overfit, limit = trainer.get("overfit_batches"), trainer.get("limit_train_batches")
        return cls(
            processes,
            _finite(trainer.get("max_epochs")),
            _finite(trainer.get("max_steps")),
            overfit or (1.0 if limit is None else limit),
            bool(overfit),
        )

    def under(self, trainer: Any) -> Self:
        """Those of a Trainer. If it sets no end, the present end holds."""
        names = ("max_epochs", "max_steps", "overfit_batches", "limit_train_batches")
        settings = {name: getattr(trainer, name) for name in names}
        limits = self.of_settings(settings, trainer.num_devices * trainer.num_nodes)
        if limits.max_epochs is None and limits.max_steps is None:
            return replace(limits, max_epochs=self.max_epochs, max_steps=self.max_steps)
        return limits


def _finite(count: int | None) -> int | None:
    """Lightning writes -1 for no limit."""
    return None if count is None or count < 0 else count
