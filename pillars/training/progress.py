"""The bar that a terminal shows during an epoch."""

from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.callbacks import RichProgressBar


class ProgressBar(RichProgressBar):
    """With the latest loss alone, so that it stays on one line."""

    def get_metrics(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> dict[str, Any]:
        metrics = super().get_metrics(trainer, pl_module)
        for name in ("v_num", "loss_epoch"):
            metrics.pop(name, None)
        return {name.removesuffix("_step"): value for name, value in metrics.items()}
