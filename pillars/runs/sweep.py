"""`-m`: Hydra's sweepers and launchers choose and place the jobs, and each runs in a new process.

That process is given only its folder, so the children that DDP starts from its command line do
not start sweeps of their own, and nothing carries over from one job to the next.
"""

import json
import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from pillars.config.compose import Request
from pillars.config.hydra_api import initialised_hydra, search_path
from pillars.config.overrides import Override, quoted
from pillars.errors import InputError, RunStopped
from pillars.io.curves import read_curves
from pillars.io.files import absolute, write_json
from pillars.runs.folders import new_folder
from pillars.runs.processes import run_command
from pillars.runs.run import CONFIG_FILE, RECORD_FILE, read_record, read_scores, start_run
from pillars.runs.sweep_report import Outcome, report_sweep


def sweep(request: Request) -> None:
    """Run a job for each combination of values, and report them together."""
    if request.command not in ("train", "evaluate") or request.typed("resume"):
        raise InputError(
            "-m sweeps over new runs of `train`, `evaluate` or `track`. Resume each job by itself."
        )
    output = request.typed("output")
    with new_folder(output and absolute(output), "sweep") as folder:
        launch(request, _Job(request), folder)
        jobs = sorted(
            folder.glob(f"*/{RECORD_FILE}"), key=lambda p: (len(p.parent.name), p.parent.name)
        )
        outcomes = [_outcome(path.parent) for path in jobs]
        report_sweep(outcomes, folder)
    if failed := [outcome.job for outcome in outcomes if outcome.failed]:
        raise RunStopped(f"{len(failed)} of {len(outcomes)} jobs failed: {', '.join(failed)}.")


def launch(
    request: Request, job: Callable[[DictConfig], object], folder: Path, more: Sequence[str] = ()
) -> None:
    """Have Hydra call `job` for each combination of values, with a numbered folder in `folder`."""
    texts = [override.text for override in request.overrides if override.key != "output"]
    texts += [*more, f"hydra.sweep.dir={quoted(str(folder))}", search_path(request.sources())]
    with request.explaining(), initialised_hydra():
        hydra = GlobalHydra.instance().hydra  # Hydra has no function that starts a sweep
        assert hydra is not None
        hydra.multirun(request.command, job, texts)


@dataclass(frozen=True)
class _Job:
    request: Request

    def __call__(self, _: DictConfig) -> float:
        """-> the monitored score for an optimising sweeper; the worst possible on failure."""
        hydra = HydraConfig.get()
        folder, overrides = Path(hydra.runtime.output_dir), list(hydra.overrides.task)
        typed = " ".join(override.removeprefix("++") for override in overrides)
        print(f"\nJob {folder.name}: {typed}", flush=True)
        try:
            if not (folder / CONFIG_FILE).is_file():  # else the launcher has requeued it
                job = replace(self.request, overrides=[Override.of(text) for text in overrides])
                start_run(folder, job.compose(), job.command, overrides)
            code = run_command([self.request.command, f"resume={quoted(str(folder))}"])
        except InputError as error:
            print(f"Error: {error}", file=sys.stderr)
            code = 1
        write_json(
            folder / RECORD_FILE, read_record(folder) | {"overrides": overrides, "exit_code": code}
        )
        score = _outcome(folder).score
        return -math.inf if score is None else score


def _outcome(folder: Path) -> Outcome:
    record = read_record(folder)
    failed = record.get("exit_code") != 0
    timing = folder / "latency.json"
    return Outcome(
        job=folder.name,
        overrides=record.get("overrides", []),
        failed=failed,
        monitor=record.get("monitor", ""),
        scores={} if failed else read_scores(folder),
        latency=json.loads(timing.read_bytes())["ms"] if timing.is_file() and not failed else None,
        curves=read_curves(folder),
    )
