"""The LightningDataModule, shared by all datasets."""

import math
import warnings
from collections.abc import Sequence

import pytorch_lightning as pl

from pillars.errors import InputError
from pillars.metrics.evaluation import Evaluation
from pillars.reader import Reader
from pillars.training.limits import Limits

from .augmentation import Augmentation
from .batches import Batches, Loader
from .sampling import BatchLayout, TrainingSampler, evaluation_batches
from .survey import Survey


class DetectionData(pl.LightningDataModule):
    """Serves an evaluation's frames and, after `add_training`, a training split's.

    Construction checks the data and builds its caches. That is before the processes of a run
    meet, so however long it takes, no collective is waiting.
    """

    def __init__(self, evaluation: Evaluation, device_batch_size: int, workers: int) -> None:
        super().__init__()
        self.evaluation = evaluation
        self.device_batch_size = device_batch_size
        self.workers = workers
        self.fingerprints: dict[str, str] = {}
        self._survey("evaluation", evaluation.reader)
        self._evaluated: Sequence[int] = range(len(evaluation.reader))
        self._followed: pl.Trainer | None = None

    def add_training(
        self,
        reader: Reader,
        augmentations: Sequence[Augmentation],
        *,
        batch_size: int,
        seed: int,
        limits: Limits,
        balance_classes: bool = False,
    ) -> None:
        """Check a training split, and plan its batches. A Trainer's limits replace `limits`."""
        BatchLayout.of(batch_size, limits.processes, self.device_batch_size)  # refuse at once
        for split in (reader, self.evaluation.reader):
            if not split.labelled:
                raise InputError(
                    f"Training needs labels, and the split {split.split.name} has none."
                )
        survey = self._survey("training", reader)
        for augmentation in augmentations:
            augmentation.prepare(reader, survey.key)
        self._reader, self._augmentations, self._validation = reader, augmentations, self.evaluation
        self._batch_size, self._seed, self._limits = batch_size, seed, limits
        self._balance = survey.counts if balance_classes else None
        self._plan(limits)

    def follow(self, trainer: pl.Trainer) -> None:
        """Plan the batches for a Trainer, and take over those of its limits that the sampler
        applies. They then count optimiser steps, and so hold on any number of devices."""
        if trainer is self._followed:
            return
        self._plan(limits := self._limits.under(trainer))
        passes = self.sampler.layout.passes
        if trainer.accumulate_grad_batches not in (1, passes):
            raise InputError(
                "Leave out the Trainer's accumulate_grad_batches. It follows from batch_size and"
                " device_batch_size."
            )
        trainer.accumulate_grad_batches = passes
        trainer.fit_loop.max_epochs = self.training_batches.epochs
        if limits.max_steps is not None:
            trainer.fit_loop.epoch_loop.max_steps = self.total_steps
        trainer.limit_train_batches = 1.0
        if limits.overfit:
            trainer.overfit_batches, trainer.limit_val_batches = 0, 1.0  # type: ignore[attr-defined]
        self._followed = trainer

    def setup(self, stage: str) -> None:
        if stage == "fit" and self.trainer is not None:
            self.follow(self.trainer)

    def train_dataloader(self) -> Loader:
        if (trainer := self.trainer) is not None:
            self.sampler.rank = trainer.global_rank
            self.sampler.steps_taken = lambda: trainer.global_step
            if self._on_gpu() and (network := getattr(trainer.lightning_module, "network", None)):
                self.training_batches.prepare = network.batch_preparer()
        return Loader(self.training_batches, self.sampler, self.workers, self._on_gpu())

    def val_dataloader(self) -> Loader:
        trainer, batches = self.trainer, Batches(self.evaluation.reader)
        processes, rank = (1, 0) if trainer is None else (trainer.world_size, trainer.global_rank)
        # On the CPU a batch gains nothing, and one frame at a time stays in the cache.
        size = self.device_batch_size if self._on_gpu() else 1
        draws = evaluation_batches(self._evaluated, size, processes, rank)
        return Loader(batches, draws, self.workers, self._on_gpu())

    def _plan(self, limits: Limits) -> None:
        reader = self._reader
        layout = BatchLayout.of(self._batch_size, limits.processes, self.device_batch_size)
        self.sampler = TrainingSampler(
            len(reader), layout, self._seed, self._balance, limits.steps_per_epoch, limits.overfit
        )
        per_epoch = self.sampler.steps_per_epoch
        by_epochs = None if limits.max_epochs is None else limits.max_epochs * per_epoch
        if not (ends := [end for end in (limits.max_steps, by_epochs) if end is not None]):
            raise InputError(
                "The schedule needs an end: set trainer.max_epochs or trainer.max_steps."
            )
        self.total_steps = min(ends)
        epochs = math.ceil(self.total_steps / per_epoch)
        if limits.overfit:
            self.training_batches = Batches(reader, (), self._seed, epochs)
            self.evaluation = Evaluation(reader, self._validation.metric)
            self._evaluated = self.sampler.first_frames()
        else:
            self.training_batches = Batches(reader, self._augmentations, self._seed, epochs)
            self.evaluation = self._validation
            self._evaluated = range(len(self.evaluation.reader))

    def _survey(self, role: str, reader: Reader) -> Survey:
        reader.prepare_points()
        if not len(reader):
            raise InputError(f"The split {reader.split.name} has no frames.")
        survey = Survey.of(reader)
        survey.require_boxes(reader)
        for warning in survey.warnings:
            warnings.warn(warning, stacklevel=1)
        self.fingerprints[role] = survey.fingerprint
        return survey

    def _on_gpu(self) -> bool:
        return self.trainer is not None and self.trainer.strategy.root_device.type == "cuda"
