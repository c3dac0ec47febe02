"""`track -m`: a job for each recording, placed by Hydra's launcher."""

from dataclasses import dataclass
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from pillars.config.compose import Request
from pillars.config.overrides import quoted
from pillars.console import show_table
from pillars.errors import RunStopped
from pillars.io.files import absolute, read_json, write_json
from pillars.runs.folders import new_folder
from pillars.runs.processes import run_command
from pillars.runs.sweep import launch
from pillars.runs.track import TrackSettings

_RECORD = "job.json"


def track_fleet(request: Request) -> None:
    """If no setting has several values, the jobs are the recordings under the input."""
    texts = []
    if not any(override.parsed.is_sweep_override() for override in request.overrides):
        plain = [override for override in request.overrides if not override.key.startswith("hydra")]
        settings = Request("track", plain, request.config_dir).settings(TrackSettings)
        names = [each.name or "." for each in settings.recordings()]
        texts = [] if settings.recording else [f"recording={','.join(map(quoted, names))}"]
    output = request.typed("output")
    with new_folder(output and absolute(output), "track") as folder:
        launch(request, _Job(request.config_dir), folder, texts)
        paths = sorted(
            folder.glob(f"*/{_RECORD}"), key=lambda p: (len(p.parent.name), p.parent.name)
        )
        jobs = {path.parent: read_json(path, dict, "a job's record") for path in paths}
    failed = [place.name for place, job in jobs.items() if job["exit_code"]]
    shared = set.intersection(*(set(job["settings"]) for job in jobs.values()))
    rows = [
        [
            place.name,
            " ".join(setting for setting in job["settings"] if setting not in shared),
            "failed" if job["exit_code"] else "done",
        ]
        for place, job in jobs.items()
    ]
    show_table(f"The tracks are in {folder}", ["Job", "Setting", "State"], rows)
    if failed:
        raise RunStopped(f"{len(failed)} of {len(jobs)} jobs failed: {', '.join(failed)}.")


@dataclass(frozen=True)
class _Job:
    config_dir: Path | None

    def __call__(self, _: DictConfig) -> None:
        hydra = HydraConfig.get()
        folder, settings = Path(hydra.runtime.output_dir), list(hydra.overrides.task)
        print(f"\nJob {folder.name}: {' '.join(settings)}", flush=True)
        own = [] if self.config_dir is None else ["--config-dir", str(self.config_dir)]
        code = run_command(["track", *own, *settings, f"output={quoted(str(folder))}"])
        write_json(folder / _RECORD, {"settings": settings, "exit_code": code})
