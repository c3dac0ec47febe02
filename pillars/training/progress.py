"""The bar that a terminal shows during an epoch."""

from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.callbacks import RichProgressBar


class ProgressBar(RichProgressBar):
    """Shows only the latest loss, so that it stays on one line, and ends where the run does."""

    @property
    def total_train_batches(self) -> int | float:
        trainer, batches = self.trainer, self.trainer.num_training_batches
        if trainer.max_steps < 0:
            return batches
        in_run = trainer.max_steps * trainer.accumulate_grad_batches
        return min(batches, in_run - trainer.current_epoch * batches)

    def get_metrics(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> dict[str, Any]:
        metrics = super().get_metrics(trainer, pl_module)
        metrics.pop("v_num", None)
        return metrics
