from typing import Any

import pytorch_lightning as pl
import torch

from pillars.distributed import all_reduce_sum, gather_on_rank_zero
from pillars.errors import RunStopped
from pillars.structures import Batch
from pillars.training.pace import reads_device


class FiniteLossGuard(pl.Callback):
    """Stops every process after a loss that is not finite, and names its frames. A GPU's losses are
    looked at on logging steps, and always before anything is saved or scored."""

    def __init__(self) -> None:
        self._unread: list[tuple[str, list[str], Any]] = []  # each a place, frames and outputs

    def on_train_batch_end(
        self,
        trainer: pl.Trainer,
        module: pl.LightningModule,
        outputs: Any,
        batch: Batch,
        batch_idx: int,
    ) -> None:
        self._unread.append(
            (f"epoch {trainer.current_epoch}, batch {batch_idx}", batch.ids, outputs)
        )
        if reads_device(trainer, trainer.global_step):
            self._check()

    def on_train_epoch_end(self, *_: Any) -> None:
        self._check()

    def on_validation_start(self, *_: Any) -> None:
        self._check()

    def on_save_checkpoint(self, *_: Any) -> None:
        self._check()

    def _check(self) -> None:
        unread, self._unread = self._unread, []
        if not unread:
            return
        losses = torch.stack([outputs["loss"].detach() for *_, outputs in unread])
        counts = all_reduce_sum((~losses.isfinite()).int()).tolist()
        for (place, frames, outputs), count in zip(unread, counts, strict=True):
            if not count:
                continue
            terms = outputs["terms"].items()
            bad = [f"{name} loss is {term:g}" for name, term in terms if not term.isfinite()]
            own = f"the {' and the '.join(bad)} on frames {', '.join(frames)}" if bad else ""
            faults = "; ".join(filter(None, gather_on_rank_zero(own)))
            raise RunStopped(
                f"Stopped in {place}: {faults}. The last checkpoint is intact. Check those frames,"
                " or lower optimizer.lr."
            )
