"""Things that go wrong during a run, for configs to name."""

import os
import signal
from dataclasses import dataclass, replace
from functools import partial

import pytorch_lightning as pl
import torch

from pillars import Objects
from pillars.datamodules.augmentation import Augmentation


@dataclass(eq=False)
class SendSignal(pl.Callback):
    """Signals one rank and its loader workers, at one step of a run that has not been resumed."""

    name: str
    step: int
    rank: int = 0

    def on_train_batch_start(self, trainer, *_):
        if (trainer.global_step, trainer.global_rank) == (
            self.step,
            self.rank,
        ) and not trainer.ckpt_path:
            import multiprocessing

            for pid in (os.getpid(), *(child.pid for child in multiprocessing.active_children())):
                os.kill(pid, getattr(signal, self.name))


@dataclass
class Spoil(Augmentation):
    """From an epoch on, gives one frame a box with no length."""

    frame: str
    epoch: int

    def __call__(self, frame, moment):
        if frame.id != self.frame or moment.epoch < self.epoch:
            return frame
        return replace(frame, objects=Objects.of([[10, 0, -1, 3.9, 1.6, 0, 0]], [0]))


class EmptyMostFrames(Augmentation):
    """Leaves many a process with no points, or with no boxes."""

    def __call__(self, frame, moment):
        luck = moment.random.random()
        if luck < 0.3:
            return frame
        return replace(
            frame, objects=Objects.of(), points=frame.points[: None if luck < 0.6 else 0]
        )


class RefuseRecompiling(pl.Callback):
    """Fails if training compiles after its first step, or if a stage is not one graph."""

    def __init__(self):
        torch.compile = partial(torch.compile, backend="aot_eager")

    def on_train_batch_end(self, *_):
        counters = torch._dynamo.utils.counters
        assert counters["stats"]["unique_graphs"] == 2 and not counters["graph_break"], counters
