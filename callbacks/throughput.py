import time
from typing import Any

import pytorch_lightning as pl

from pillars.console import say
from pillars.training.pace import reads_device


class Throughput(pl.Callback):
    """Logs frames a second over all processes and the share of time spent waiting for data, and
    prints both with the loss after each epoch."""

    def on_train_epoch_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self.frames = self.waiting = self.working = 0.0
        self._lap()

    def on_train_batch_start(self, trainer: pl.Trainer, *_: Any) -> None:
        self.waiting += self._lap()

    def on_train_batch_end(self, trainer: pl.Trainer, module: Any, *_: Any) -> None:
        self.working += self._lap()
        layout = module.data.sampler.layout
        self.frames += layout.size / layout.passes
        if reads_device(trainer, trainer.global_step):  # Lightning copies each to the device
            module.log_dict(self._figures(), rank_zero_only=True)

    def on_validation_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self._lap()  # a validation within the epoch is neither waiting nor training

    def on_train_epoch_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        loss = trainer.callback_metrics.get("loss_epoch")
        if self.frames and loss is not None:
            rate, waiting = self._figures().values()
            say(
                f"Epoch {trainer.current_epoch}: loss {loss:.4f}, {rate:.1f} frames/s,"
                f" {waiting:.0%} of the time waiting for data"
            )

    def _figures(self) -> dict[str, float]:
        seconds = self.waiting + self.working
        return {"frames_per_second": self.frames / seconds, "data_wait": self.waiting / seconds}

    def _lap(self) -> float:
        now = time.perf_counter()
        elapsed, self._mark = now - getattr(self, "_mark", now), now
        return elapsed
