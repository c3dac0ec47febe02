"""Scoring a checkpoint or saved results, and writing submissions."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from pillars.config.compose import Request
from pillars.config.derivation import Derivation
from pillars.config.instantiate import blaming, instantiate, instantiate_all
from pillars.config.nested import Config
from pillars.config.parsing import parse_settings
from pillars.config.settings import RunSettings
from pillars.console import report_capped_points, say
from pillars.diagnosis import explain_low_scores, write_report
from pillars.diagnosis.frames import FrameView
from pillars.distributed import is_rank_zero
from pillars.errors import InputError
from pillars.inference import Detector
from pillars.inference.calibration import CLOUDS
from pillars.io.files import PathLike, write_json
from pillars.io.waymo.objects import WaymoBoxes, read_objects
from pillars.metrics import DetectionMetric
from pillars.metrics.base import Scores
from pillars.metrics.evaluation import (
    Evaluation,
    marked,
    report,
    require_whole_submission,
)
from pillars.metrics.official import OfficialScorer
from pillars.network import Network
from pillars.reader import Reader
from pillars.runs.predictor import OWN_RANGE, SplitPredictor
from pillars.runs.processes import run_from_python
from pillars.runs.run import Run, read_scores
from pillars.runs.sensors import Fits, SensorSettings
from pillars.sensor.coverage import searched_area
from pillars.sensor.profile import evenly, finite_sample
from pillars.structures import OTHER, label_names
from pillars.task import Task
from pillars.viz.recording import Recording

_WAYMO_VAL_FRAMES = 39_987
_PRECISIONS = {"32-true": "fp32", "bf16-mixed": "bf16", "16-mixed": "fp16"}
_MODEL_KEYS = (
    "encoder",
    "backbone",
    "head",
    "dataset.grid",
    "dataset.fields",
    "dataset.scaling",
    "weights",
)


@dataclass(kw_only=True)
class EvaluateSettings(RunSettings, SensorSettings):
    """conf/evaluate.yaml explains each."""

    checkpoint: str | None
    results: str | None
    labels: str | None
    split: Any
    flip: bool
    score_threshold: float | None
    scorer: Config
    report: bool = True
    worst_frames: Annotated[int, Meta(ge=0, le=100)] = 6
    rerun: bool = False
    precision: str | None = None

    def show(self, derivation: Derivation) -> None:
        derivation.show_notes()  # most of the settings come from the checkpoint instead


def evaluate(*overrides: str, config_dir: PathLike | None = None) -> Scores:
    """Score a checkpoint or saved results as `pillars evaluate` does, with the same overrides.

    Returns the scores, which are none for a test split. Raises `InputError` for a bad setting or
    file.
    """
    return read_scores(run_from_python(Request.of("evaluate", overrides, config_dir), score))


def score(run: Run) -> None:
    """Evaluate an open run, in this process."""
    settings = parse_settings(run.config, EvaluateSettings)
    if (settings.checkpoint is None) == (settings.results is None):
        raise InputError("`pillars evaluate` needs either checkpoint=FILE or results=PATH.")
    task = settings.task()
    metric = instantiate("metric", settings.metric, classes=task.classes)
    official = instantiate("scorer", settings.scorer) if settings.scorer else None
    if official is not None:
        official.require(metric.benchmark)
    recording = Recording(run.folder) if settings.rerun else None
    evaluation = network = None
    if settings.labels is not None:
        scores = _score_files(settings, metric, official)
    elif settings.results is not None:
        reader = settings.reader(task, settings.split)
        reader.check_labels()
        # Saved results are written again only to make a submission of them.
        submits = not reader.labelled or "dataset.submission.account_name" in run.typed
        evaluation = Evaluation(reader, metric, run.folder if submits else None, official)
        evaluation.add_saved(Path(settings.results))
        scores = evaluation.finish()
    else:
        evaluation, network = _score_checkpoint(settings, run, metric, official)
        scores = evaluation.scores
    if scores and is_rank_zero():
        write_json(run.folder / "metrics.json", scores)
        run.note(monitor=settings.monitor or metric.headline)
        report(metric, scores)
        say(f"Scores are in {run.folder / 'metrics.json'}")
        if evaluation is not None:
            losses = explain_low_scores(evaluation, scores, network)
            if settings.report:
                source = str(settings.checkpoint or settings.results)
                view = FrameView.of(evaluation.reader, network is not None, recording)
                path = run.folder / "report.html"
                write_report(path, source, evaluation, losses, view, settings.worst_frames)
    if recording is not None:
        recording.close()


def _score_checkpoint(
    settings: EvaluateSettings, run: Run, metric: DetectionMetric, official: OfficialScorer | None
) -> tuple[Evaluation, Network]:
    # Lightning takes seconds to load, and saved results are scored without it.
    from pillars.training.module import DetectionModule, Predictor
    from pillars.training.trainer import build_trainer, interruptible

    assert settings.checkpoint is not None
    settings.hardware().environment()
    checkpoint = settings.load_checkpoint(settings.checkpoint, settings.score_threshold)
    network = checkpoint.network()
    if unused := [key for key in run.typed if key.startswith(_MODEL_KEYS)]:
        say(f"Unused, since the checkpoint holds the model's settings: {', '.join(unused)}")
    sweeps = settings.dataset["sweeps"] if "dataset.sweeps" in run.typed else None
    task = _task_for(checkpoint.blueprint.task, settings.task(), sweeps)
    evaluation = Evaluation(settings.reader(task, settings.split), metric, run.folder, official)
    data = settings.evaluation_data(evaluation)
    if not evaluation.reader.labelled:
        require_whole_submission(evaluation.reader, len(evaluation.reader))
    run.note_data(data.fingerprints)
    with blaming("trainer"):
        trainer = build_trainer(
            settings.trainer, run.folder, instantiate_all("callbacks", settings.callbacks)
        )
    reader, stated, is_benchmark = evaluation.reader, settings.stated(), evaluation.is_benchmark
    fits = Fits(network.task, stated.filled(OWN_RANGE) if is_benchmark else stated)
    predictor = SplitPredictor(reader, fits, is_benchmark)

    def on_device(network: Network) -> Predictor:
        detector = Detector(
            network,
            str(next(network.parameters()).device),
            settings.precision or _PRECISIONS[trainer.precision],
            settings.flip,
            compile=settings.compile,
            calibration=map(reader.points, evenly(range(len(reader)), CLOUDS)),
            fit=fits.stated,
            keep_confident=settings.adapt and not is_benchmark,
        )
        return partial(predictor, detector)

    module = DetectionModule(checkpoint.blueprint, network, predictor=on_device)
    with interruptible():
        trainer.validate(module, datamodule=data, verbose=False)
    if is_rank_zero():
        fits.save(run.folder)
    report_capped_points(network.encoder)
    _widen_to_the_search(reader, fits)
    return evaluation, network


def _widen_to_the_search(reader: Reader, fits: Fits) -> None:
    """The report calls a label out of range, and draws a frame, by the reader's grid."""
    used = [*(each.fit for each in fits.recordings.values()), *fits.exceptions.values()]
    if any(fit.moves_points or fit.windows or fit.turns != 1 for fit in used):
        clouds = map(reader.points, evenly(range(len(reader)), CLOUDS))
        grid = searched_area(fits.task, used, np.concatenate([finite_sample(c) for c in clouds]))
        reader.split = replace(reader.split, task=replace(reader.split.task, grid=grid))


def _task_for(model: Task, dataset: Task, sweeps: int | None) -> Task:
    """The model's grid and points, read from the dataset's files and scored on its classes."""
    known = label_names(dataset.class_names, model.class_names) != OTHER
    if not known.any():
        raise InputError(
            f"The checkpoint detects {', '.join(model.class_names)}, and the dataset has none of"
            f" them, only {', '.join(dataset.class_names)}. Choose its dataset with dataset=."
        )
    if lacking := [name for name, has in zip(dataset.class_names, known, strict=True) if not has]:
        say(f"The checkpoint does not detect {', '.join(lacking)}; they will score 0.")
    points = replace(
        model.points, columns=dataset.points.columns, sweeps=sweeps or model.points.sweeps
    )
    if points.fields != model.points.fields:
        raise InputError("The checkpoint takes single sweeps, so dataset.sweeps must be 1.")
    return Task(model.grid, dataset.classes, points)


def _score_files(
    settings: EvaluateSettings, metric: DetectionMetric, official: OfficialScorer | None
) -> Scores:
    """Two Waymo `Objects` files, over the frames that either holds."""
    if metric.benchmark != "waymo" or settings.results is None:
        raise InputError("labels=FILE goes with dataset=waymo and results=FILE. Use dataset.root=.")
    assert settings.labels is not None
    labels, results = read_objects(Path(settings.labels)), read_objects(Path(settings.results))
    if not any(boxes.points.any() for boxes in labels.values()):
        raise InputError(
            f"labels={settings.labels} has no label with a LiDAR point. Are the files swapped?"
        )
    if results and not labels.keys() & results.keys():
        raise InputError(f"{settings.results} and {settings.labels} have no frame in common.")
    frames, nothing = sorted(labels.keys() | results.keys()), WaymoBoxes.of()
    if official is not None:
        scores = official("waymo", settings.labels, settings.results) | {"frames": len(frames)}
    else:
        for key in frames:
            metric.update(labels.get(key, nothing), results.get(key, nothing))
        scores = metric.compute()
    if silent := len(labels.keys() - results.keys()):
        metric.notes.append(
            f"{silent} labelled frames have no detections; their labels count as missed."
        )
    return marked(scores, subset=len(frames) < 0.99 * _WAYMO_VAL_FRAMES)  # a few have no objects
