"""Importing a checkpoint of mmdetection3d or OpenPCDet."""

from dataclasses import dataclass
from pathlib import Path

from pillars.console import say
from pillars.interop.experiment import experiment_text
from pillars.interop.foreign import import_checkpoint
from pillars.io.files import write_text
from pillars.runs.folders import new_folder, require_new


@dataclass
class ImportSettings:
    """conf/import.yaml explains each."""

    checkpoint: str
    config: str | None
    output: str | None
    save_experiment: str | None


def convert(settings: ImportSettings) -> None:
    """Write the converted checkpoint, and its experiment file if asked."""
    require_new("output", settings.output)
    require_new("save_experiment", settings.save_experiment)
    if settings.output is not None:
        _convert(settings, Path(settings.output))
        return
    with new_folder(None, "import") as folder:
        _convert(settings, folder / f"{Path(settings.checkpoint).stem}.ckpt")


def _convert(settings: ImportSettings, output: Path) -> None:
    config = None if settings.config is None else Path(settings.config)
    checkpoint = import_checkpoint(Path(settings.checkpoint), config, output)
    if settings.save_experiment is not None:
        write_text(Path(settings.save_experiment), experiment_text(checkpoint.blueprint))
    checkpoint.save()
    task = checkpoint.blueprint.task
    say(
        f"Wrote {output}, which detects {', '.join(task.class_names)} in clouds of"
        f" {', '.join(task.points.fields)}."
    )
    if settings.save_experiment is not None:
        say(f"Wrote {settings.save_experiment}")
