"""A nuScenes tracking submission, from a split's detection results."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pillars.config.instantiate import instantiate
from pillars.config.nested import Config
from pillars.config.settings import RunSettings
from pillars.console import say, show_table
from pillars.errors import InputError
from pillars.io.files import write_json
from pillars.metrics.evaluation import marked, require_whole_submission
from pillars.runs.folders import new_folder
from pillars.tracking.tracker import require_threshold

_COLUMNS = ("AMOTA", "AMOTP", "MOTA", "RECALL", "IDS")


@dataclass(kw_only=True)
class DatasetTrackSettings(RunSettings):
    """conf/track_dataset.yaml explains each."""

    results: str
    split: Any
    offline: bool
    score_threshold: float
    scorer: Config


def track_dataset(settings: DatasetTrackSettings) -> None:
    require_threshold(settings.score_threshold)
    reader: Any = settings.reader(settings.task(), settings.split)
    if (make := reader.benchmarks().get("nuscenes")) is None:
        raise InputError("Only dataset=nuscenes has a tracking benchmark. For others, give input=.")
    benchmark: Any = make(reader)
    official = instantiate("scorer", settings.scorer) if settings.scorer else None
    if official is not None:
        official.require("nuscenes")
    if not reader.labelled:
        require_whole_submission(reader, len(reader))
    with new_folder(settings.output, "track") as folder:
        results = benchmark.read(Path(settings.results))
        path = benchmark.write_tracks(results, folder, settings.offline, settings.score_threshold)
        say(f"The tracks are in {path}")
        if settings.offline:
            say("Note: offline tracks use later frames, which the leaderboard does not allow.")
        if reader.labelled and official is None:
            say("To score them, add scorer=official.")
        elif reader.labelled and official is not None:
            scores = official("nuscenes_tracking", reader.root, reader.version, path)
            marks = {"simulated": reader.simulated, "subset": reader.subset}
            write_json(folder / "metrics.json", marked(scores, **marks))
            _show(scores)
            say(f"Scores are in {folder / 'metrics.json'}")


def _show(scores: dict[str, float]) -> None:
    starts = [key.removesuffix("AMOTA") for key in scores if key.endswith("AMOTA")]
    rows = [
        [
            start.strip("/") or "Mean",
            *(f"{scores.get(start + c, float('nan')):.3g}" for c in _COLUMNS),
        ]
        for start in starts
    ]
    show_table("nuScenes tracking, by the official kit", ["Class", *_COLUMNS], rows)
