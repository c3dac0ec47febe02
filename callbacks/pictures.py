import re
from pathlib import Path
from typing import Any

import numpy as np
import pytorch_lightning as pl
from pytorch_lightning.loggers import TensorBoardLogger

from pillars.structures import Batch
from pillars.viz.layers import detection_layers
from pillars.viz.views import birds_eye


class ValidationPictures(pl.Callback):
    """Draws the first `count` frames of each validation into pictures/, and into TensorBoard."""

    def __init__(self, count: int = 3) -> None:
        self.count = count
        self._left = 0

    def on_validation_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self._left = self.count * (trainer.is_global_zero and not trainer.sanity_checking)

    def on_validation_batch_end(
        self,
        trainer: pl.Trainer,
        module: Any,
        outputs: Any,
        batch: Batch,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        for position, name in enumerate(batch.ids[: self._left]):
            self._left -= 1
            points = batch.points[batch.point_frames == position].cpu().numpy()
            labelled = batch.boxes[batch.box_frames == position].cpu().numpy()
            title = f"{name} (simulated data)" if module.data.evaluation.reader.simulated else name
            path = Path(trainer.default_root_dir, "pictures", re.sub(r"[^\w-]", "_", name) + ".png")
            path.parent.mkdir(parents=True, exist_ok=True)
            layers = detection_layers(outputs[position], labelled)
            image = birds_eye(points, layers, module.network.task.grid, title)
            image.save(path)
            for logger in trainer.loggers:
                if isinstance(logger, TensorBoardLogger):
                    pixels = np.asarray(image.convert("RGB"))
                    logger.experiment.add_image(
                        name, pixels, trainer.global_step, dataformats="HWC"
                    )
