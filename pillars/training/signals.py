"""Signals that ask a run to save and stop."""

import os
import signal
import subprocess
import threading
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import Any, Self

from pillars.errors import InputError, RunStopped

_SLURM_WARNING = getattr(signal, "SIGUSR1", None)  # Windows has none


class StopRequest:
    """Notes a signal, for the run to act on between two steps."""

    def __init__(self) -> None:
        self.signal: int | None = None
        self.requeue = False
        self._previous: dict[int, Any] = {}

    @property
    def exit_code(self) -> int:
        return 0 if self.requeue else 128 + (self.signal or signal.SIGTERM)

    def __enter__(self) -> Self:
        self.listen()
        return self

    def __exit__(self, *_: object) -> None:
        self.restore()

    def until_signal[T](self, items: Iterable[T]) -> Iterator[T]:
        return takewhile(lambda _: self.signal is None, items)

    def raise_if_signalled(self, message: str) -> None:
        if self.signal is not None:
            raise RunStopped(message, 128 + self.signal)

    def listen(self) -> None:
        if threading.current_thread() is threading.main_thread():
            for number in filter(None, (signal.SIGTERM, signal.SIGINT, _SLURM_WARNING)):
                self._previous[number] = signal.signal(number, self._note)

    def restore(self) -> None:
        for number, handler in self._previous.items():
            if signal.getsignal(number) == self._note:
                signal.signal(number, handler)

    def requeue_if_asked(self) -> None:
        if self.requeue:
            try:
                subprocess.run(["scontrol", "requeue", os.environ["SLURM_JOB_ID"]], check=True)
            except (OSError, subprocess.CalledProcessError) as error:
                raise InputError(f"The run is saved, but could not be requeued: {error}") from None

    def _note(self, number: int, _frame: Any) -> None:
        if number == signal.SIGINT == self.signal:  # a second Ctrl-C does not wait
            raise KeyboardInterrupt
        self.signal = number
        self.requeue |= number == _SLURM_WARNING and "SLURM_JOB_ID" in os.environ
