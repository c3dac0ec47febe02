from typing import Any

import pytorch_lightning as pl

from pillars.distributed import all_reduce_sum, gather_on_rank_zero
from pillars.errors import RunStopped
from pillars.structures import Batch


class FiniteLossGuard(pl.Callback):
    """Stops every process at the first loss that is not finite, before anything is saved."""

    def on_train_batch_end(
        self,
        trainer: pl.Trainer,
        module: pl.LightningModule,
        outputs: Any,
        batch: Batch,
        batch_idx: int,
    ) -> None:
        if not all_reduce_sum((~outputs["loss"].isfinite()).int()):
            return
        terms = [
            f"{name} loss is {term:g}"
            for name, term in outputs["terms"].items()
            if not term.isfinite()
        ]
        own = f"the {' and the '.join(terms)} on frames {', '.join(batch.ids)}" if terms else ""
        faults = "; ".join(filter(None, gather_on_rank_zero(own)))
        raise RunStopped(
            f"Stopped in epoch {trainer.current_epoch}, batch {batch_idx}: {faults}. The last"
            " checkpoint is intact. Check those frames, or lower optimizer.lr."
        )
