"""The DataLoader, and what its workers do: read and augment."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from pillars.errors import InputError
from pillars.reader import Reader
from pillars.structures import Batch

from .augmentation import Augmentation, Moment
from .sampling import Draw

_WORKER_GRACE_SECONDS = 60
# With Linux's default, a fork server, every worker imports torch and the user's script again. The
# server also dies when a scheduler signals the job, and the workers with it.
_START_METHOD = "fork" if sys.platform == "linux" else None


class Batches(Dataset):
    """Reads and augments a list of draws."""

    def __init__(
        self,
        reader: Reader,
        augmentations: Sequence[Augmentation] = (),
        seed: int = 0,
        epochs: int = 1,
    ) -> None:
        self.reader = reader
        self.augmentations = augmentations
        self.seed = seed
        self.epochs = epochs
        self.prepare: Callable[[Batch], Batch] | None = None  # adds the head's targets

    def __getitem__(self, draws: Sequence[Draw]) -> Batch:
        frames = []
        for draw in draws:
            frame = self.reader.frame(draw.frame)
            random = np.random.default_rng([self.seed, draw.epoch, draw.position, 1])
            for augment in self.augmentations:
                frame = augment(frame, Moment(random, draw.epoch, self.epochs))
            frames.append(frame)
        batch = Batch.of(frames, [draw.frame for draw in draws])
        return batch if self.prepare is None else self.prepare(batch)


class Loader(DataLoader):
    """Loads `draws`, which are already this process's share, from `batches`."""

    def __init__(self, batches: Batches, draws: Any, workers: int, pin_memory: bool) -> None:
        super().__init__(
            _Reporting(batches),
            batch_size=None,
            sampler=_Share(draws),
            num_workers=workers,
            persistent_workers=workers > 0,
            pin_memory=pin_memory,
            worker_init_fn=_outlast_signals,
            multiprocessing_context=_START_METHOD if workers else None,
        )

    def __iter__(self) -> Any:
        return map(_raise_if_error, super().__iter__())


class _Share(DistributedSampler):
    """Its type tells a Trainer not to split the draws among the processes again."""

    def __init__(self, draws: Any) -> None:
        self.draws = draws

    def __len__(self) -> int:
        return len(self.draws)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.draws)


class _Reporting(Dataset):
    """Returns an `InputError` as a value, since torch would wrap its message in a traceback."""

    def __init__(self, batches: Batches) -> None:
        self.batches = batches

    def __getitem__(self, draws: Sequence[Draw]) -> Batch | InputError | OSError:
        try:
            return self.batches[draws]
        except (InputError, OSError) as error:
            return error


def _raise_if_error(item: Batch | Exception) -> Batch:
    if isinstance(item, Exception):
        raise item
    return item


def _outlast_signals(_worker: int) -> None:
    """Schedulers signal every process of a job. A worker that died at once would take the
    trainer with it before the checkpoint is written."""

    def leave_later(*_: Any) -> None:
        timer = threading.Timer(_WORKER_GRACE_SECONDS, os._exit, [0])
        timer.daemon = True
        timer.start()

    signal.signal(signal.SIGTERM, leave_later)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(signal, "SIGUSR1"):
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
