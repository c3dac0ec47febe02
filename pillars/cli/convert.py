"""`pillars import`"""

from dataclasses import dataclass
from pathlib import Path

from pillars.cli.config import Request, checked
from pillars.cli.folders import new_folder
from pillars.console import say
from pillars.errors import InputError
from pillars.interop.mmdet3d import import_mmdet3d


@dataclass
class ImportSettings:
    checkpoint: str
    output: str | None


def run(request: Request) -> None:
    settings = checked(request.compose(), ImportSettings)
    source = Path(settings.checkpoint)
    if settings.output is None:
        with new_folder(None, "import") as folder:
            _convert(source, folder / f"{source.stem}.ckpt")
    elif Path(settings.output).exists():
        raise InputError(
            f"output={settings.output} exists, and is never overwritten. Name a new file."
        )
    else:
        _convert(source, Path(settings.output))


def _convert(source: Path, output: Path) -> None:
    checkpoint = import_mmdet3d(source, output)
    checkpoint.save()
    say(f"Wrote {output}, which detects {', '.join(checkpoint.blueprint.task.class_names)}.")
