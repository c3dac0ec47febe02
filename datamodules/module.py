"""The one LightningDataModule, shared by all datasets."""

import math
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import pytorch_lightning as pl
from torch.utils.data import DataLoader

from pillars.errors import InputError
from pillars.evaluation import Evaluation
from pillars.reader import Reader

from .augmentation import Augmentation
from .batches import Batches, outlast_signals
from .sampling import BatchLayout, TrainingSampler, evaluation_batches
from .survey import Survey

# With Linux's default, a fork server, every worker imports torch and the user's script again. The
# server also dies when a scheduler signals the job, and the workers with it.
_START_METHOD = "fork" if sys.platform == "linux" else None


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

    def add_training(
        self,
        reader: Reader,
        augmentations: Sequence[Augmentation],
        *,
        batch_size: int,
        processes: int,
        seed: int,
        max_epochs: int | None,
        max_steps: int = -1,
        balance_classes: bool = False,
        limit: int | float | None = None,
    ) -> None:
        layout = BatchLayout.of(batch_size, processes, self.device_batch_size)
        for split in (reader, self.evaluation.reader):
            if not split.labelled:
                raise InputError(
                    f"Training needs labels, and the split {split.split.name} has none."
                )
        survey = self._survey("training", reader)
        survey.require_boxes(reader)
        for augmentation in augmentations:
            augmentation.prepare(reader, survey.key)
        balance = survey.counts if balance_classes else None
        self.sampler = TrainingSampler(len(reader), layout, seed, balance, limit)
        steps_per_epoch = self.sampler.steps_per_epoch
        limits = [max_steps, -1 if max_epochs is None else max_epochs * steps_per_epoch]
        if max(limits) < 0:
            raise InputError(
                "The schedule needs an end: set trainer.max_epochs or trainer.max_steps."
            )
        self.total_steps = min(limit for limit in limits if limit >= 0)
        epochs = math.ceil(self.total_steps / steps_per_epoch)
        self.training_batches = Batches(reader, augmentations, seed, epochs)

    def train_dataloader(self) -> DataLoader:
        trainer = self.trainer
        assert trainer is not None
        self.sampler.rank = trainer.global_rank
        self.sampler.steps_taken = lambda: trainer.global_step
        return self._loader(self.training_batches, self.sampler)

    def val_dataloader(self) -> DataLoader:
        assert self.trainer is not None
        reader = self.evaluation.reader
        # On the CPU a batch gains nothing, and one frame at a time stays in the cache.
        size = self.device_batch_size if self._on_gpu() else 1
        draws = evaluation_batches(
            len(reader), size, self.trainer.world_size, self.trainer.global_rank
        )
        return self._loader(Batches(reader), draws)

    def _survey(self, role: str, reader: Reader) -> Survey:
        reader.prepare_points()
        if not len(reader):
            raise InputError(f"The split {reader.split.name} has no frames.")
        survey = Survey.of(reader)
        self.fingerprints[role] = survey.fingerprint
        return survey

    def _on_gpu(self) -> bool:
        return self.trainer is not None and self.trainer.strategy.root_device.type == "cuda"

    def _loader(self, batches: Batches, draws: Iterable[Any]) -> DataLoader:
        return DataLoader(
            batches,
            batch_size=None,
            sampler=draws,
            num_workers=self.workers,
            persistent_workers=self.workers > 0,
            pin_memory=self._on_gpu(),
            worker_init_fn=outlast_signals,
            multiprocessing_context=_START_METHOD if self.workers else None,
        )
