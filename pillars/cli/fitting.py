"""A training run, from its settings to its scores."""

from dataclasses import replace

import torch

from pillars.checkpoint import Checkpoint
from pillars.cli.config import checked
from pillars.cli.instantiate import blaming, instantiate, instantiate_all
from pillars.cli.runs import Run
from pillars.cli.settings import RunSettings
from pillars.console import report_capped_points, say
from pillars.distributed import is_first_process
from pillars.evaluation import report
from pillars.network import Network
from pillars.profile import evenly, measured
from pillars.reader import Reader
from pillars.task import Task
from pillars.training.module import DetectionModule
from pillars.training.saving import RunSaver, last_checkpoint
from pillars.training.trainer import build_trainer
from pillars.training.transfer import adapt_to_sensor, transfer_weights

_FRAMES_MEASURED = 16


def fit(run: Run) -> None:
    settings = checked(_with_log_folder(run), RunSettings)
    settings.hardware().environment()
    if derived := settings.derive(run.typed_keys):
        run.save_config(derived)
        run.note(derived={entry.key: entry.value for entry in settings.derived})
    blueprint = settings.blueprint()
    torch.manual_seed(settings.seed)
    with blaming("the encoder, the backbone and the head"):
        network = blueprint.build()
    start = None
    if settings.weights is not None and not (run.resumed and last_checkpoint(run.folder).is_file()):
        start = Checkpoint.load(settings.weights, settings.trust)
    schedule = instantiate("optimizer", settings.optimizer)
    if settings.compile:
        network.compile_dense_stages()
    callbacks = [
        instantiate("guard", settings.guard),
        *instantiate_all("callbacks", settings.callbacks),
    ]
    loggers = instantiate_all("logger", settings.logger)

    data = settings.training_data(blueprint.task)
    network.task = _with_sensor_facts(blueprint.task, data.training_batches.reader)
    if start is not None:
        _start_from(start, network)
    module = DetectionModule(
        replace(blueprint, task=network.task), network, schedule, settings.seed
    )
    metric = data.evaluation.metric
    monitor = settings.monitor or metric.headline
    run.note_data(data.fingerprints)
    run.note(monitor=monitor)
    saver = RunSaver(
        run.folder, data.evaluation, monitor, settings.save_every_minutes, settings.save_every_steps
    )
    # The sampler applies this limit, in optimiser steps, so that it holds on any number of devices.
    arguments = {
        key: value for key, value in settings.trainer.items() if key != "limit_train_batches"
    }
    if arguments["max_epochs"] is None:  # for the progress bar
        arguments["max_epochs"] = data.training_batches.epochs
    with blaming("trainer"):
        trainer = build_trainer(arguments, run.folder, [*callbacks, saver], loggers)
    layout = data.sampler.layout
    trainer.accumulate_grad_batches = layout.passes
    kind = "SIMULATED frames" if data.evaluation.reader.simulated else "frames"
    say(
        f"Training on {data.sampler.frames} {kind}:"
        f" {data.total_steps} steps of {layout.size} frames, each in {layout.passes} pass(es) on"
        f" {layout.processes} x {trainer.strategy.root_device.type}, in {trainer.precision}."
        f"\nOutput: {run.folder}"
    )
    saver.fit(trainer, module, data, run.resumed)
    if is_first_process() and (scores := saver.best_scores()):
        report(metric, scores)
    report_capped_points(network.encoder)
    say(f"Best checkpoint: {saver.best}")


def _with_log_folder(run: Run) -> dict:
    """Loggers with a `save_dir` of null write into the run's folder."""
    config = run.config | {"logger": dict(run.config.get("logger") or {})}
    for name, logger in config["logger"].items():
        if isinstance(logger, dict) and logger.get("save_dir", "") is None:
            config["logger"][name] = logger | {"save_dir": str(run.folder)}
    return config


def _with_sensor_facts(task: Task, reader: Reader) -> Task:
    clouds = map(reader.points, evenly(range(len(reader)), _FRAMES_MEASURED))
    return replace(task, points=measured(task.points, clouds))


def _start_from(checkpoint: Checkpoint, network: Network) -> None:
    source = checkpoint.network()
    skipped = transfer_weights(source, network)
    say(f"Starting from {checkpoint.path}. Skipped: {'' if skipped else 'nothing.'}")
    for line in skipped:
        say(f"  {line}")
    for line in adapt_to_sensor(source.task, network):
        say(f"Adapted the weights: {line}.")
