"""A metric and a callback."""

from collections.abc import Sequence

import numpy as np
import pytorch_lightning as pl

from pillars import Detections, Objects
from pillars.metrics import DetectionMetric


class CentreRecall(DetectionMetric):
    """The share of labels that have a detection of their class within a metre."""

    title = "Recall by centre distance"
    headline = "recall"

    def score(self, truths: Sequence[Objects], founds: Sequence[Detections]) -> dict[str, float]:
        recalled = []
        for truth, found in zip(truths, founds, strict=True):
            near = np.linalg.norm(truth.boxes[:, None, :2] - found.boxes[:, :2], axis=2) < 1
            hit = (near & (truth.labels[:, None] == found.labels)).any(1)
            recalled += hit[truth.labels >= 0].tolist()
        return {"recall": sum(recalled) / max(len(recalled), 1)}


class ParameterCount(pl.Callback):
    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        if trainer.is_global_zero:
            print(f"The network has {sum(p.numel() for p in module.parameters()):,} parameters.")
