"""The job of SLURM or torchrun that a command runs in."""

import hashlib
import os
from pathlib import Path

from pillars.config.compose import Request
from pillars.runs.folders import OUTPUTS


def job_id() -> str | None:
    return os.environ.get("SLURM_JOB_ID") or os.environ.get("TORCHELASTIC_RUN_ID")


def folder_of_job(request: Request) -> Path | None:
    """A name that a restarted job arrives at again, and that differs between a job's commands."""
    if job_id() in (None, "none"):
        return None
    command = repr([job_id(), *(override.text for override in request.overrides)])
    suffix = hashlib.sha256(command.encode()).hexdigest()[:8]
    return (
        OUTPUTS.absolute()
        / f"job-{os.environ.get('SLURM_JOB_ID', 'torchrun')}_{request.command}_{suffix}"
    )
