"""A training run, from its settings to its scores."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from pillars.config.compose import Request
from pillars.config.instantiate import blaming, instantiate, instantiate_all
from pillars.config.nested import Config
from pillars.config.parsing import parse_settings
from pillars.config.settings import RunSettings
from pillars.console import report_capped_points, say
from pillars.distributed import is_rank_zero
from pillars.io.files import PathLike
from pillars.metrics.evaluation import report
from pillars.runs.loggers import build_loggers, close_loggers
from pillars.runs.processes import run_from_python
from pillars.runs.run import Run, read_scores
from pillars.training.history import History
from pillars.training.saving import RunSaver, last_checkpoint
from pillars.training.trainer import build_trainer, interruptible


@dataclass(frozen=True)
class TrainingResult:
    """What `train` returns."""

    folder: Path
    scores: dict[str, float]  # those of the best checkpoint; none if validation was off
    best_checkpoint: Path
    last_checkpoint: Path


def train(*overrides: str, config_dir: PathLike | None = None) -> TrainingResult:
    """Train as `pillars train` does, with the same overrides.

    Raises `InputError` for a bad setting or file, and `RunStopped` if the run ends early.
    """
    folder = run_from_python(Request.of("train", overrides, config_dir), fit)
    last = last_checkpoint(folder)
    return TrainingResult(folder, read_scores(folder), last.with_name("best.ckpt"), last)


def fit(run: Run) -> None:
    """Train an open run to its end, in this process."""
    settings = _settings_of(run)
    network = settings.build_network()
    settings.schedule()  # a bad optimiser is refused before the data is checked
    metric = instantiate("metric", settings.metric, classes=network.task.classes)
    monitor = settings.monitor or metric.headline
    callbacks = [instantiate("guard", settings.guard), *_callbacks(settings.callbacks, monitor)]
    loggers = build_loggers(settings.logger, run.folder)

    data = settings.build_datamodule()
    module = settings.build_module(network, data)
    run.note_data(data.fingerprints)
    run.note(monitor=monitor)
    saver = RunSaver(run.folder, monitor, settings.save_every_minutes, settings.save_every_steps)
    callbacks += [History(run.folder, monitor), saver]
    with blaming("trainer"):
        trainer = build_trainer(settings.trainer, run.folder, callbacks, loggers)
    data.follow(trainer)
    say(f"{_plan_of(data, trainer)}\nOutput: {run.folder}")
    try:
        with interruptible():
            saver.fit(trainer, module, data, run.resumed)
    finally:
        scores = read_scores(run.folder)
        if trainer.global_step and is_rank_zero():
            headline = {monitor: scores[monitor]} if monitor in scores else {}
            close_loggers(trainer.loggers, module.settings, headline)
    if is_rank_zero() and scores:
        report(data.evaluation.metric, scores)
    report_capped_points(network.encoder)
    say(f"Best checkpoint: {saver.best}")


def _settings_of(run: Run) -> RunSettings:
    """With the derived ones filled in and saved."""
    settings = parse_settings(run.config, RunSettings)
    settings.typed = run.typed
    settings.hardware().environment()
    if (derived := settings.derive()) and settings.derivation is not None:
        run.save_config(derived)
        run.note(derived={entry.key: entry.value for entry in settings.derivation.entries})
    if run.resumed and last_checkpoint(run.folder).is_file():
        settings.weights = None  # the run's own have replaced them
    return settings


def _callbacks(config: Config | None, monitor: str) -> list[Any]:
    """A callback's `monitor` of null becomes the run's."""
    entries = dict(config or {})
    for name, entry in entries.items():
        if isinstance(entry, dict) and entry.get("monitor", "") is None and "mode" in entry:
            entries[name] = entry | {"monitor": f"val/{monitor}"}
    return instantiate_all("callbacks", entries)


def _plan_of(data: Any, trainer: Any) -> str:
    sampler = data.sampler
    layout = sampler.layout
    frames = len(sampler.first_frames()) if sampler.fixed else sampler.frames
    kind = "SIMULATED frames" if data.evaluation.reader.simulated else "frames"
    cudnn: Any = torch.backends.cudnn
    tf32 = trainer.strategy.root_device.type == "cuda" and trainer.precision == "32-true"
    tf32 = tf32 and cudnn.conv.fp32_precision == "tf32"
    return (
        f"Training on {frames} {kind}: {data.total_steps} steps of {layout.size} frames, each in"
        f" {layout.passes} pass(es) on {layout.processes} x {trainer.strategy.root_device.type},"
        f" in {trainer.precision}{', with convolutions in TF32' if tf32 else ''}."
    )
