"""A run's learning curves, kept in its folder whatever loggers it has."""

from pathlib import Path
from typing import Any

import pytorch_lightning as pl

from pillars.io.curves import read_curves, write_curves


class History(pl.Callback):
    """Records the training loss, averaged between logging steps, and each validation's score."""

    def __init__(self, folder: Path, score: str) -> None:
        self.folder, self.score = folder, score
        self.curves = read_curves(folder)
        self._losses: list[Any] = []
        self._step = 0

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self._step = trainer.global_step

    def on_train_batch_end(self, trainer: pl.Trainer, module: Any, outputs: Any, *_: Any) -> None:
        self._losses.append(sum(outputs["terms"].values()))
        stepped, self._step = trainer.global_step > self._step, trainer.global_step
        if stepped and self._step % max(trainer.log_every_n_steps, 1) == 0:  # type: ignore[attr-defined]
            self._add_loss()

    def on_train_epoch_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self._add_loss()
        self._save(trainer)

    def on_validation_end(self, trainer: pl.Trainer, module: Any) -> None:
        scores = module.data.evaluation.scores
        if self._step and not trainer.sanity_checking and self.score in scores:
            self.curves["score"][self._step] = scores[self.score]
            self._save(trainer)

    def _add_loss(self) -> None:
        if self._losses:
            self.curves["loss"][self._step] = float(sum(self._losses)) / len(self._losses)
            self._losses = []

    def _save(self, trainer: pl.Trainer) -> None:
        if trainer.is_global_zero:
            write_curves(self.folder, self.curves)
