"""Running a command in a process of its own."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from pillars.config.compose import Request
from pillars.config.overrides import quoted
from pillars.errors import RunStopped
from pillars.runs.run import Run, open_run, read_record


def run_command(arguments: Sequence[str]) -> int:
    """`pillars ARGUMENTS` -> its exit code. A SIGTERM is passed on, so that the run saves."""
    # It must find the modules that this program can, such as those beside a user's script.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    process = subprocess.Popen([sys.executable, "-m", "pillars", *arguments], env=environment)
    relays = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    )

    def relay(number: int, _frame: object) -> None:
        process.terminate()
        raise RunStopped("Stopped.", 128 + number)

    if relays:
        signal.signal(signal.SIGTERM, relay)
    try:
        return process.wait()
    finally:
        process.wait()
        if relays:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def run_from_python(request: Request, work: Callable[[Run], object]) -> Path:
    """Do a run's `work` -> its folder. On several devices that happens in a new process: Lightning
    starts the other ranks by running the program again, which a notebook or script cannot be."""
    from pillars.training.hardware import Hardware  # Lightning is slow to load

    with open_run(request) as run:
        if not Hardware.of(run.config["trainer"]).starts_own_processes():
            work(run)
            return run.folder
    changes = [override.text for override in request.overrides if run.resumed]
    if code := run_command([request.command, *changes, f"resume={quoted(str(run.folder))}"]):
        reason = read_record(run.folder).get("error") or f"It ended with exit code {code}."
        raise RunStopped(f"The run in {run.folder} did not finish. {reason}", code)
    return run.folder
