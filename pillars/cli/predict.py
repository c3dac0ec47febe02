"""`pillars predict`: boxes as JSON, and a bird's-eye picture, for a cloud or a folder of them."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from pillars.allocator import keep_freed_memory
from pillars.cli.config import Request, allow_local_imports, checked
from pillars.cli.folders import new_folder
from pillars.console import say, track
from pillars.errors import InputError
from pillars.evaluation import report_capped_points
from pillars.inference import Detector
from pillars.io.boxes_json import FILE_NAME, write_boxes
from pillars.io.points import NUSCENES_COLUMNS, SUFFIXES, read_points
from pillars.task import LAG


@dataclass
class PredictSettings:
    checkpoint: str
    input: str
    output: str | None
    device: str
    precision: str
    flip: bool
    score_threshold: float | None
    columns: list[str] | None
    pictures: bool
    trust: str | list[str] | None
    config_dir: str | None


def run(request: Request) -> None:
    settings = checked(request.compose(), PredictSettings)
    allow_local_imports(settings.config_dir)
    keep_freed_memory()
    files = _point_files(Path(settings.input))
    detector = Detector.load(
        settings.checkpoint,
        settings.device,
        settings.precision,
        flip=settings.flip,
        score_threshold=settings.score_threshold,
        trust=settings.trust,
    )
    form, found, failures = detector.task.points, {}, []
    fields = form.fields if LAG in (settings.columns or ()) else form.sensor_fields
    with new_folder(settings.output, "predict") as folder:
        for name, path in track(files.items(), "Predicting", len(files)):
            is_nuscenes = path.name.lower().endswith(".pcd.bin")
            try:
                columns = settings.columns or (NUSCENES_COLUMNS if is_nuscenes else form.columns)
                points = read_points(path, fields, columns)
                found[name] = detector(points)
            except InputError as error:  # one bad file must not cost the others' boxes
                failures.append(str(error))
                continue
            if settings.pictures:
                from pillars.viz import birds_eye

                birds_eye(points, found[name], detector.task.grid, path.name).savefig(
                    folder / f"{name}.png"
                )
        if found:
            write_boxes(folder / FILE_NAME, found)
            count = sum(map(len, found.values()))
            say(f"{count} boxes in {len(found)} cloud(s): {folder / FILE_NAME}")
            report_capped_points(detector.network)
    if failures:
        raise InputError(
            failures[0] + f" {len(failures) - 1} more files failed." * (len(failures) > 1)
        )


def _point_files(path: Path) -> dict[str, Path]:
    """By the name that their results get: the stem, or the whole name where stems clash."""
    if not path.exists():
        raise InputError(f"input={path} does not exist.")
    files = [path]
    if path.is_dir():
        files = sorted(file for file in path.glob("[!.]*") if file.suffix.lower() in SUFFIXES)
    if not files:
        raise InputError(f"input={path} has no {', '.join(SUFFIXES)} files.")
    stems = Counter(file.stem for file in files)
    return {file.stem if stems[file.stem] == 1 else file.name: file for file in files}
