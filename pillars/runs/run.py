"""A run's folder and settings: new, resumed, or requeued by a scheduler.

Only rank 0 writes there. The others compose the same settings from the same command
line, and need the folder only to resume, so nothing has to be agreed before they meet.
"""

import json
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import yaml

from pillars.checkpoint import FORMAT
from pillars.config.compose import Request
from pillars.config.nested import TARGET, Config, assign, lookup
from pillars.config.overrides import PATH_KEYS
from pillars.distributed import is_rank_zero
from pillars.errors import InputError, RunStopped, imported
from pillars.io.files import PathLike, absolute, write_json, write_text
from pillars.migration import from_format_1
from pillars.network import STAGES
from pillars.plugins import allow_local_imports
from pillars.runs.folders import OUTPUTS, held, new_folder
from pillars.runs.jobs import folder_of_job, job_id

CONFIG_FILE, RECORD_FILE = "config.yaml", "run.json"

# What a resumed run may change: where and how it runs, but not what it learns.
_MOVABLE = (
    *("cache", "dataset.painting.maps", "dataset.root"),
    *("compile", "device_batch_size", "workers", "save_every_minutes", "save_every_steps"),
    *(f"trainer.{key}" for key in ("accelerator", "devices", "num_nodes", "precision", "max_time")),
    *("trainer.enable_progress_bar", "trainer.log_every_n_steps", "trainer.num_sanity_val_steps"),
)
_PACKAGES = (
    "pillars",
    "torch",
    "pytorch-lightning",
    "torchmetrics",
    "hydra-core",
    "numpy",
    "numba",
)
_PATIENCE = 15  # seconds for the workers of a killed run to let go of its folder


@dataclass(frozen=True)
class Run:
    """An open run of `train` or `evaluate`."""

    folder: Path
    config: Config
    overrides: list[str]  # those that it was started with
    resumed: bool

    @property
    def typed(self) -> Config:
        """The keys that its overrides set, with their values as texts."""
        return dict(text.lstrip("+~").partition("=")[::2] for text in self.overrides)

    def record(self) -> dict[str, Any]:
        return read_record(self.folder)

    def note(self, **facts: Any) -> None:
        if is_rank_zero():
            write_json(self.folder / RECORD_FILE, self.record() | facts)

    def save_config(self, changes: Config | None = None) -> None:
        self.config.update(changes or {})
        if is_rank_zero():
            text = yaml.safe_dump(self.config, sort_keys=False, allow_unicode=True)
            write_text(self.folder / CONFIG_FILE, text)

    def note_data(self, fingerprints: dict[str, str]) -> None:
        recorded = self.record().get("data") if (self.folder / "checkpoints").is_dir() else None
        if self.resumed and recorded not in (None, fingerprints):
            raise InputError(
                f"The data has changed since {self.folder} was started, so it cannot be resumed."
                " Restore the data, or start a new run from its checkpoint with weights=."
            )
        versions = {name: metadata.version(name) for name in _PACKAGES}
        versions["python"] = platform.python_version()
        self.note(
            seed=self.config["seed"],
            versions=self.record().get("versions", versions),
            data=fingerprints,
        )


@contextmanager
def open_run(request: Request) -> Iterator[Run]:
    """Holds the folder that is resumed, or a new one with the settings saved in it."""
    if folder := request.typed("resume") or _requeued_folder(request):
        folder = absolute(folder)
        config = _saved_config(folder, request)
        with held(folder, _PATIENCE) if is_rank_zero() else nullcontext():
            run = Run(folder, config, read_record(folder).get("overrides", []), resumed=True)
            if run.record().get("error"):
                run.note(error=None)
            try:
                yield run
            except (InputError, OSError, RunStopped) as error:
                with suppress(OSError):
                    run.note(error=str(error))  # for the program that started this process
                raise
        return
    config = request.compose()
    output, overrides = config["output"], [override.text for override in request.overrides]
    if output is None and (job_folder := folder_of_job(request)) and not job_folder.exists():
        output = job_folder
    if not is_rank_zero():
        yield Run(Path(output or OUTPUTS), config, overrides, resumed=False)
        return
    with new_folder(output, request.command) as folder:
        run = start_run(folder, config, request.command, overrides)
        try:
            yield run
        except (InputError, OSError):
            # Refused before it began: clear the way for the mended command.
            if {path.name for path in folder.glob("[!.]*")} == {CONFIG_FILE, RECORD_FILE}:
                for name in (CONFIG_FILE, RECORD_FILE):
                    (folder / name).unlink()
            raise


def start_run(folder: Path, config: Config, command: str, overrides: list[str]) -> Run:
    run = Run(folder, config | {"output": str(folder)}, overrides, resumed=False)
    run.save_config()
    run.note(format=FORMAT, command=command, overrides=overrides, job=job_id())
    return run


def read_record(folder: Path) -> dict[str, Any]:
    path = folder / RECORD_FILE
    return json.loads(path.read_bytes()) if path.is_file() else {}


def read_scores(folder: PathLike) -> dict[str, float]:
    """The scores in a run's folder; none if it has not been validated."""
    path = Path(folder, "metrics.json")
    return json.loads(path.read_bytes()) if path.is_file() else {}


def _saved_config(folder: Path, request: Request) -> Config:
    path, record = folder / CONFIG_FILE, read_record(folder)
    if not path.is_file() or record.get("command", request.command) != request.command:
        raise InputError(
            f"resume={folder} is not the folder of a `pillars {request.command}` run, with its"
            f" {CONFIG_FILE}. To start from a checkpoint's weights, use weights=FILE."
        )
    try:
        config = dict(yaml.safe_load(path.read_bytes()))
    except (TypeError, ValueError, yaml.YAMLError):
        raise InputError(f"{path} is damaged: it does not hold a run's settings.") from None
    config["output"] = str(folder)
    if request.config_dir is not None:
        config["config_dir"] = str(request.config_dir)
    _migrate(config, folder, record.get("format", 1))
    for override in request.overrides:
        value = override.plain
        if override.key in PATH_KEYS and value is not None:
            value = str(absolute(value))
        repeated = override.text in record.get("overrides", [])
        if repeated or value == lookup(config, override.key) or override.key == "resume":
            continue
        if override.key not in _MOVABLE:
            raise InputError(
                f"A resumed run keeps its settings, so {override.key} cannot change. To train on"
                f" with other settings, use weights={folder / 'checkpoints' / 'last.ckpt'}"
            )
        assign(config, override.key, value)
    return config


def _migrate(config: Config, folder: Path, version: int) -> None:
    if version > FORMAT:
        raise InputError(f"{folder} has format {version}. Upgrade Pillars to open it.")
    allow_local_imports(config.get("config_dir"))
    if version > 1:
        return
    config["adapt"] = False  # format 1 took clouds as they are
    if str(lookup(config, f"dataset.{TARGET}")).endswith(".FolderReader"):
        config["dataset"]["adapt"] = False
    for stage in STAGES:
        if isinstance(target := lookup(config, f"{stage}.{TARGET}"), str):
            config[stage] = from_format_1(imported(stage, target), config[stage])


def _requeued_folder(request: Request) -> Path | None:
    counters = ("SLURM_RESTART_COUNT", "TORCHELASTIC_RESTART_COUNT")
    folder = request.typed("output") or folder_of_job(request)
    if folder is None or all(os.environ.get(name, "0") == "0" for name in counters):
        return None
    folder = Path(folder).expanduser()
    return folder if read_record(folder).get("job", "") == job_id() else None
