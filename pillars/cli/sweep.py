"""`-m`: Hydra's sweepers and launchers choose and place the jobs, and each runs in a new process.

That process is given only its folder, so the children that DDP starts from its command line do
not start sweeps of their own, and nothing carries over from one job to the next.
"""

import json
import math
import signal
import subprocess
import sys
import threading
from dataclasses import dataclass
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from pillars.cli.config import Request
from pillars.cli.folders import new_folder
from pillars.cli.overrides import quoted
from pillars.cli.runs import CONFIG_FILE, RECORD_FILE, read_record, start_run
from pillars.cli.sweep_report import Outcome, report_sweep
from pillars.errors import InputError, RunStopped
from pillars.io.files import absolute, write_json


def run(request: Request) -> None:
    if request.command not in ("train", "evaluate") or request.typed("resume"):
        raise InputError(
            "-m sweeps over new runs of `train` or `evaluate`. Resume each job by itself."
        )
    output = request.typed("output")
    with new_folder(output and absolute(output), "sweep") as folder:
        texts = [override.text for override in request.overrides if override.key != "output"]
        with request.hydra() as hydra:
            hydra.multirun(
                request.command, _Job(request), [*texts, f"hydra.sweep.dir={quoted(str(folder))}"]
            )
        jobs = sorted(
            folder.glob(f"*/{RECORD_FILE}"), key=lambda p: (len(p.parent.name), p.parent.name)
        )
        outcomes = [_outcome(path.parent) for path in jobs]
        report_sweep(outcomes, folder)
    if failed := [outcome.job for outcome in outcomes if outcome.failed]:
        raise RunStopped(f"{len(failed)} of {len(outcomes)} jobs failed: {', '.join(failed)}.")


@dataclass(frozen=True)
class _Job:
    request: Request

    def __call__(self, composed: DictConfig) -> float:
        """-> the monitored score for an optimising sweeper; the worst possible on failure."""
        hydra = HydraConfig.get()
        folder, overrides = Path(hydra.runtime.output_dir), list(hydra.overrides.task)
        typed = " ".join(override.removeprefix("++") for override in overrides)
        print(f"\nJob {folder.name}: {typed}", flush=True)
        try:
            if not (folder / CONFIG_FILE).is_file():  # else the launcher has requeued it
                start_run(folder, self.request.resolve(composed), self.request.command, overrides)
            code = _wait_for(
                [sys.executable, "-m", "pillars", self.request.command, f"resume={folder}"]
            )
        except OmegaConfBaseException as error:
            print(f"Error: {error}", file=sys.stderr)
            code = 1
        write_json(
            folder / RECORD_FILE, read_record(folder) | {"overrides": overrides, "exit_code": code}
        )
        score = _outcome(folder).score
        return -math.inf if score is None else score


def _wait_for(command: list[str]) -> int:
    """A SIGTERM is passed on, so that the job saves, and then ends the sweep."""
    process = subprocess.Popen(command)
    relays = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    )

    def relay(number: int, _frame: object) -> None:
        process.terminate()
        raise SystemExit(128 + number)

    if relays:
        signal.signal(signal.SIGTERM, relay)
    try:
        return process.wait()
    finally:
        process.wait()
        if relays:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _outcome(folder: Path) -> Outcome:
    record = read_record(folder)
    failed = record.get("exit_code") != 0

    def figures(name: str) -> dict[str, float]:
        path = folder / name
        return json.loads(path.read_bytes()) if path.is_file() and not failed else {}

    scores, latency = figures("metrics.json"), figures("latency.json").get("ms")
    return Outcome(
        folder.name, record.get("overrides", []), failed, record.get("monitor", ""), scores, latency
    )
