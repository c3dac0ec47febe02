"""Keeps a run resumable and its best weights on the disk."""

import json
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.trainer.states import TrainerFn

from pillars.checkpoint import read_checkpoint
from pillars.console import say
from pillars.distributed import all_reduce_sum, on_rank_zero
from pillars.errors import RunStopped, require_choice
from pillars.io.files import atomic_file, write_json
from pillars.training.pace import reads_device
from pillars.training.signals import StopRequest

_DUE = "validation_due"


def last_checkpoint(run_folder: Path) -> Path:
    return run_folder / "checkpoints" / "last.ckpt"


class RunSaver(pl.callbacks.Checkpoint):
    """Saves last.ckpt between optimiser steps: on a timer, on a signal, after each epoch and before
    each validation. If that validation scores best, the file is copied to best.ckpt.

    A checkpoint notes whether a validation was about to follow, so that a resumed run repeats it.
    """

    def __init__(self, folder: Path, score: str, minutes: float, steps: int | None) -> None:
        self.folder, self.score = folder, score
        self.minutes, self.steps = minutes, steps
        self.last = last_checkpoint(folder)
        self.best = self.last.with_name("best.ckpt")
        self.scores_file = folder / "metrics.json"
        self._stop = StopRequest()
        self._saved_at, self._saved_step, self._scored_step = time.monotonic(), -1, -1
        self._validation_due = False

    def fit(self, trainer: pl.Trainer, module: pl.LightningModule, data: Any, resume: bool) -> None:
        """Train to the end, from last.ckpt if asked and present, and score the final weights."""
        start = self.last if resume and self.last.is_file() else None
        validates = trainer.limit_val_batches != 0
        if start is not None:
            step, due = map(read_checkpoint(start).get, ("global_step", _DUE))
            say(f"Resuming {self.folder} from step {step}.")
            self._saved_step = step or 0
            if due and validates:
                trainer.validate(module, datamodule=data, ckpt_path=start, verbose=False)
        try:
            trainer.fit(module, datamodule=data, ckpt_path=start)
        finally:
            self._stop.restore()
        if self._saved_step != trainer.global_step:
            self._save(trainer)
        if not validates:
            on_rank_zero(self._promote)
        elif self._scored_step != self._saved_step:
            trainer.validate(module, datamodule=data, verbose=False)

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self._stop.listen()  # only now, since Lightning has just installed its own handlers

    def on_train_batch_end(
        self,
        trainer: pl.Trainer,
        module: pl.LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
    ) -> None:
        if (batch_idx + 1) % trainer.accumulate_grad_batches or trainer.is_last_batch:
            return  # between passes; or the end of the epoch is about to save
        timer = time.monotonic() - self._saved_at > 60 * self.minutes
        counter = self.steps is not None and trainer.global_step % self.steps == 0
        alone = trainer.world_size == 1  # several processes have to agree, through the device
        if counter or alone or reads_device(trainer, trainer.global_step):
            self._save_or_stop(trainer, save=timer or counter)

    def on_train_epoch_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self._save_or_stop(trainer, save=True)

    def on_validation_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        if trainer.state.fn == TrainerFn.FITTING and not trainer.sanity_checking:
            self._save(trainer, validation_due=True)

    def on_validation_batch_end(self, trainer: pl.Trainer, *_: Any, **__: Any) -> None:
        if not trainer.sanity_checking and self._agree(trainer, save=False)[1]:
            self._leave()

    def on_validation_end(self, trainer: pl.Trainer, module: Any) -> None:
        require_choice("monitor", self.score, scores := module.data.evaluation.scores)
        if not trainer.sanity_checking:
            self._scored_step = self._saved_step
            on_rank_zero(lambda: self._keep_if_best(scores))

    def on_save_checkpoint(
        self, trainer: pl.Trainer, module: pl.LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        finite = [tensor.isfinite().all() for tensor in module.state_dict().values()]
        if not torch.stack(finite).all():
            raise RunStopped(
                f"The weights are not finite after step {trainer.global_step}, so they were not"
                " saved; the last checkpoint is intact. Try a lower optimizer.lr."
            )
        checkpoint[_DUE] = self._validation_due

    def _agree(self, trainer: pl.Trainer, save: bool) -> tuple[bool, bool]:
        """Whether any process wants to save, and whether any wants to stop."""
        wishes = [save, self._stop.signal is not None, self._stop.requeue]
        if trainer.world_size == 1:
            return wishes[0], wishes[1]
        save, stop, requeue = (
            all_reduce_sum(torch.tensor(wishes, device=trainer.strategy.root_device).int()) > 0
        ).tolist()
        self._stop.requeue |= requeue
        return save, stop

    def _save_or_stop(self, trainer: pl.Trainer, save: bool) -> None:
        save, stop = self._agree(trainer, save)
        if (save or stop) and self._saved_step != trainer.global_step:
            self._save(trainer)
        if stop:
            self._leave()

    def _save(self, trainer: pl.Trainer, validation_due: bool = False) -> None:
        self._validation_due = validation_due
        trainer.save_checkpoint(self.last, weights_only=False)
        self._saved_at, self._saved_step = time.monotonic(), trainer.global_step

    def _leave(self) -> None:
        on_rank_zero(self._stop.requeue_if_asked)
        message = f"Stopped after saving step {self._saved_step}. Go on with resume={self.folder}"
        raise RunStopped(message, self._stop.exit_code)

    def _keep_if_best(self, scores: Mapping[str, float]) -> None:
        best = json.loads(self.scores_file.read_bytes()) if self.scores_file.is_file() else None
        line = f"Step {self._saved_step}: {self.score} {scores[self.score]:.4f}"
        if best is None or scores[self.score] >= best[self.score]:
            line += " (best)"
            self._promote()
            write_json(self.scores_file, scores)  # second, so that a resumed run redoes both
        say(line)

    def _promote(self) -> None:
        with self.last.open("rb") as source, atomic_file(self.best) as copy:
            shutil.copyfileobj(source, copy)
