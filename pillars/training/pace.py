"""When the host reads a GPU. Each read makes it wait, and the GPU then idles."""

import pytorch_lightning as pl

_USUAL_STEPS = 10


def reads_device(trainer: pl.Trainer, step: int) -> bool:
    """Whether values are read after that optimiser step: on the CPU always, and on a GPU on the
    steps that are logged. Every process gives the same answer."""
    every = trainer.log_every_n_steps or _USUAL_STEPS  # type: ignore[attr-defined]
    return trainer.strategy.root_device.type == "cpu" or step % every == 0
