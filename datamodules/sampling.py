"""Which frames each process loads, and when. Nothing here depends on the number of workers."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import NamedTuple, Self

import numpy as np

from pillars.errors import InputError, require_count


class Draw(NamedTuple):
    """A frame, and the moment of training that its randomness is keyed on."""

    frame: int
    epoch: int = 0
    position: int = 0


@dataclass(frozen=True)
class BatchLayout:
    """A global batch, spread as evenly as it goes over processes and accumulated passes."""

    size: int
    processes: int
    passes: int

    @classmethod
    def of(cls, size: int, processes: int, most_per_device: int) -> Self:
        require_count("batch_size", size)
        require_count("device_batch_size", most_per_device)
        if size < processes:
            raise InputError(
                f"batch_size={size} is the global batch, and cannot be spread over {processes}"
                " devices. Raise it, or use fewer devices."
            )
        passes = min(math.ceil(size / (processes * most_per_device)), size // processes)
        return cls(size, processes, passes)

    def positions(self, accumulated: int, rank: int) -> list[int]:
        """The places in the global batch that one process takes in one pass."""
        together = np.array_split(np.arange(self.size), self.passes)[accumulated]
        return np.array_split(together, self.processes)[rank].tolist()

    def weight(self, accumulated: int) -> float:
        """A pass's share of the frames, against an even share."""
        frames = self.size // self.passes + (accumulated < self.size % self.passes)
        return frames * self.passes / self.size


class TrainingSampler:
    """Batches for the rest of the current epoch. Its only state is the optimiser's step count,
    which `steps_taken` reads, so a resumed run goes on exactly where it stopped.

    `balance` is (frames, classes) box counts: if given, every class gets an equal share of draws.
    `limit` is the most steps of an epoch, or a share of them. `fixed` repeats the first epoch.
    """

    def __init__(
        self,
        frames: int,
        layout: BatchLayout,
        seed: int,
        balance: np.ndarray | None = None,
        limit: int | float = 1.0,
        fixed: bool = False,
    ) -> None:
        self.frames, self.layout, self.seed, self.balance = frames, layout, seed, balance
        self.rank = 0
        self.steps_taken: Callable[[], int] = lambda: 0
        self.fixed = fixed
        whole = math.ceil(len(self._order(0)) / layout.size)
        steps = limit if isinstance(limit, int) else int(limit * whole)
        self.steps_per_epoch = min(max(steps, 1), whole)

    def __len__(self) -> int:
        return self.steps_per_epoch * self.layout.passes

    def __iter__(self) -> Iterator[list[Draw]]:
        epoch, first_step = divmod(self.steps_taken(), self.steps_per_epoch)
        order = self._order(0 if self.fixed else epoch)
        for step in range(first_step, self.steps_per_epoch):
            for accumulated in range(self.layout.passes):
                places = [
                    step * self.layout.size + p
                    for p in self.layout.positions(accumulated, self.rank)
                ]
                # The last batch is filled up from the start of the order.
                yield [Draw(int(order[place % len(order)]), epoch, place) for place in places]

    def first_frames(self) -> list[int]:
        """The frames of the first epoch, each once."""
        return np.unique(self._order(0)[: self.steps_per_epoch * self.layout.size]).tolist()

    def _order(self, epoch: int) -> np.ndarray:
        random = np.random.default_rng([self.seed, epoch])
        if self.balance is None:
            return random.permutation(self.frames)
        holders = [np.flatnonzero(column) for column in self.balance.T if column.any()]
        share = math.ceil(sum(map(len, holders)) / len(holders))
        return random.permutation(np.concatenate([random.choice(h, share) for h in holders]))


def evaluation_batches(
    frames: Sequence[int], size: int, processes: int, rank: int
) -> list[list[Draw]]:
    """The same batches whatever the number of processes, dealt out in turn. Some are repeated so
    that every process has equally many; metrics count each frame once."""
    batches = [list(map(Draw, batch)) for batch in batched(frames, size)]
    dealt = math.ceil(len(batches) / processes) * processes
    return [batches[number % len(batches)] for number in range(rank, dealt, processes)]
