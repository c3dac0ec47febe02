"""Running on no more threads than there are free cores.

Threads wait for each other at the end of every layer. If one of them must share its core with
another program, they all wait for its turn, and two threads are then slower than one.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

import psutil
import torch

_WINDOW = 0.1  # seconds; the system counts a core's time in hundredths
_SHORT_WINDOW = 0.015  # seconds; it counts a thread's waits exactly
_LONG_WAIT = 0.3  # of the time; a thread that shares its core waits for half of it
_watching: ContextVar["FreeCores | None"] = ContextVar("watching", default=None)


class _Usage(NamedTuple):
    time: float
    cores: int  # that this process may run on
    by_others: float  # seconds of those cores, since some time in the past


class FreeCores:
    """Watches how many of this process's cores other programs keep busy."""

    def __init__(self) -> None:
        self._last = _usage()
        self._free, self._waits = self._last.cores, _waits()

    @property
    def total(self) -> int:
        return self._last.cores

    def count(self) -> int:
        """Since the last look, and at least 1."""
        if time.monotonic() - (last := self._last).time >= _WINDOW:
            self._last = now = _usage()
            taken = max(now.by_others - last.by_others, 0) / (now.time - last.time)
            self._free = max(round(now.cores - taken), 1)
        if self._is_kept_waiting():  # a new neighbour shows here first
            self._last = _usage()
            self._free = max(min(self._free, torch.get_num_threads() - 1), 1)
        return self._free

    def _is_kept_waiting(self) -> bool:
        """Whether this process's threads have lately had to wait for a core."""
        then, before = self._waits
        if time.monotonic() - then < _SHORT_WINDOW:
            return False
        self._waits = now, waited = _waits()
        return waited - before > _LONG_WAIT * (now - then)

    @contextmanager
    def limiting_threads(self) -> Iterator[None]:
        """Within this context, `keep_to_free_cores` takes effect."""
        threads, token = torch.get_num_threads(), _watching.set(self)
        try:
            keep_to_free_cores()
            yield
        finally:
            _watching.reset(token)
            if torch.get_num_threads() != threads:
                torch.set_num_threads(threads)


def keep_to_free_cores() -> None:
    """Cheap enough to call between layers, so that a new neighbour slows only part of one call."""
    cores, threads = _watching.get(), torch.get_num_threads()
    if cores is not None and threads > 1 and (free := cores.count()) < min(threads, cores.total):
        torch.set_num_threads(free)


def _usage() -> _Usage:
    times = psutil.cpu_times(percpu=True)
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(len(times))
    busy = sum(own.user + own.system for core, own in enumerate(times) if core in cores)
    return _Usage(time.monotonic(), len(cores), busy - time.process_time())


def _waits() -> tuple[float, float]:
    """-> the time, and the seconds that this process's threads have waited. Only Linux tells."""
    nanoseconds = 0
    for path in Path("/proc/self/task").glob("*/schedstat"):
        with suppress(OSError):  # the thread has ended
            nanoseconds += int(path.read_bytes().split()[1])
    return time.monotonic(), nanoseconds / 1e9
