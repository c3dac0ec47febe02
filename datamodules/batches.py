"""What loader workers do: read and augment."""

import os
import signal
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch.utils.data import Dataset

from pillars.reader import Reader
from pillars.structures import Batch

from .augmentation import Augmentation, Moment
from .sampling import Draw

_WORKER_GRACE_SECONDS = 60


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

    def __getitem__(self, draws: Sequence[Draw]) -> Batch:
        frames = []
        for draw in draws:
            frame = self.reader.frame(draw.frame)
            random = np.random.default_rng([self.seed, draw.epoch, draw.position, 1])
            for augment in self.augmentations:
                frame = augment(frame, Moment(random, draw.epoch, self.epochs))
            frames.append(frame)
        return Batch.of(frames, [draw.frame for draw in draws])


def outlast_signals(_worker: int) -> None:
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
