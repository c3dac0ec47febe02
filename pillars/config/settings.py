"""The settings of a training run, and the objects that they describe."""

import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Annotated, Any

import torch
from msgspec import Meta

from pillars.blueprint import PARTS, SUPPLIED, Blueprint, Part
from pillars.checkpoint import Checkpoint
from pillars.config.compose import Request
from pillars.config.derivation import Derivation
from pillars.config.instantiate import (
    blaming,
    check_arguments,
    instantiate,
    instantiate_all,
    target_and_arguments,
)
from pillars.config.nested import PARTIAL, TARGET, Config
from pillars.config.parsing import Count
from pillars.errors import InputError, require_choice, suggestion
from pillars.grid import Grid
from pillars.interop.published import checkpoint_path
from pillars.io.files import PathLike, cache_folder
from pillars.metrics.evaluation import Evaluation
from pillars.network import STAGES, Network
from pillars.plugins import allow_local_imports
from pillars.reader import Reader, Split
from pillars.sensor.profile import evenly, with_sensor_stats
from pillars.task import PAINT_GAIN, PAINT_PREFIX, ObjectClass, PointFormat, Task
from pillars.training.limits import Limits
from pillars.training.schedules import PartialSchedule, Schedule
from pillars.training.transfer import start_from

if TYPE_CHECKING:
    from pillars.training.hardware import Hardware
    from pillars.training.module import DetectionModule

_FRAMES_MEASURED = 16
_FRAMES_FOR_BATCHNORM = 4
_POINT_KEYS = ("fields", "columns", "scaling", "sweeps", "ego_radius")
# The rest of a dataset's config is its reader's arguments.
_SHARED_KEYS = (
    *_POINT_KEYS,
    "derive",
    "grid",
    "classes",
    "facts",
    "velocity",
    "recipe",
    "train_split",
    "val_split",
    "balance_classes",
)
_DERIVABLE = (
    "dataset",
    *PARTS,
    "augmentation",
    "optimizer",
    "trainer",
    "batch_size",
    "frozen_batchnorm",
)


def load_settings(*overrides: str, config_dir: PathLike | None = None) -> "RunSettings":
    """The settings that `pillars train` would use with these overrides. Nothing is written."""
    request = Request.of("train", overrides, config_dir)
    settings = request.settings(RunSettings)
    settings.typed = {override.key: override.plain for override in request.overrides}
    return settings


@dataclass(kw_only=True)
class RunSettings:
    """The settings of a run, one field for each key of `pillars train --help`.

    `build_network`, `build_module` and `build_datamodule` make the objects for a `Trainer`.
    """

    dataset: Config
    encoder: Config
    backbone: Config
    head: Config
    metric: Config
    optimizer: Config
    trainer: Config
    guard: Config
    datamodule: Config
    output: str | None
    resume: str | None
    weights: str | None
    trust: str | list[str] | None
    config_dir: str | None
    cache: str | None
    seed: Annotated[int, Meta(ge=0, lt=2**32)]
    batch_size: Count | None  # null until it is derived
    device_batch_size: Count
    workers: Annotated[int, Meta(ge=0)] | None
    monitor: str | None
    save_every_minutes: float
    save_every_steps: Count | None
    augmentation: Config | None = None
    callbacks: Config | None = None
    logger: Config | None = None
    compile: bool = False
    assigner: Config | None = None
    class_loss: Config | None = None
    box_loss: Config | None = None
    scheduler: Config | None = None
    adapt: bool = True
    frozen_batchnorm: Annotated[float, Meta(ge=0, le=1)] | None = 0.0  # null until it is derived

    def __post_init__(self) -> None:
        allow_local_imports(self.config_dir)
        self.typed: Config | None = None  # the overrides of a training run
        self.derivation: Derivation | None = None

    def build_network(self) -> Network:
        """The network, with fresh weights drawn from `seed`."""
        self.derive()
        with self._naming_choices(), blaming("the encoder, the backbone and the head"):
            blueprint = self.blueprint()
            torch.manual_seed(self.seed)
            return blueprint.build()

    def build_module(self, network: Network | None = None, data: Any = None) -> "DetectionModule":
        """The LightningModule, around `network` or a new one. It starts from `weights`, if set.

        It measures the sensor on the training split, which is `data`'s if that is given.
        """
        from pillars.training.module import DetectionModule  # Lightning is slow to load

        network = self.build_network() if network is None else network
        if data is None:
            reader = self.reader(network.task, self.dataset["train_split"], training=True)
            reader.prepare_points()
        else:
            reader = data.training_batches.reader
        clouds = map(reader.points, evenly(range(len(reader)), _FRAMES_MEASURED))
        network.task = with_sensor_stats(network.task, clouds)
        if self.weights is not None:
            start_from(self.load_checkpoint(self.weights), network)
        if self.compile:
            network.compile_dense_stages()
        # A logger's own settings may hold a password.
        logged = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "logger"}
        return DetectionModule(
            replace(self.blueprint(), task=network.task),
            network,
            self.schedule(),
            self.seed,
            adapt=self.adapt,
            sync_batchnorm=self._sync_batchnorm(),
            settings=logged,
            frozen_batchnorm=self.frozen_batchnorm or 0,
        )

    def build_datamodule(self) -> Any:
        """The LightningDataModule. This checks both splits, and builds their caches."""
        task = self.task()
        augmentations = instantiate_all("augmentation", self.augmentation)
        reader = self.reader(task, self.dataset["train_split"], training=True)
        metric = instantiate("metric", self.metric, classes=task.classes)
        data = self.evaluation_data(
            Evaluation(self.reader(task, self.dataset["val_split"]), metric)
        )
        data.add_training(
            reader,
            augmentations,
            batch_size=self.batch_size,
            seed=self.seed,
            balance_classes=self.dataset["balance_classes"],
            limits=Limits.of_settings(self.trainer, self.hardware().processes),
        )
        return data

    def load_checkpoint(self, name: str, score_threshold: float | None = None) -> Checkpoint:
        """A file, or a published model."""
        return Checkpoint.load(checkpoint_path(name, self.cache), self.trust, score_threshold)

    def show(self, derivation: Derivation) -> None:
        derivation.show_entries()
        derivation.show_notes()

    def derive(self) -> Config:
        """Have the dataset fill in what is null, once -> the settings that may have changed."""
        if (function := self.dataset.get("derive")) is None:
            return {}
        path = vars(self).get("checkpoint") or self.weights
        weights = None if path is None else self.load_checkpoint(path)
        derivation = Derivation(vars(self), weights, path is not None and path == self.weights)
        if self.typed is not None:
            derivation.adopt_network(self.typed)
        with blaming("dataset"):
            pkgutil.resolve_name(function)(derivation)
        self.show(derivation)
        self.dataset["derive"], self.derivation = None, derivation
        return {key: getattr(self, key) for key in _DERIVABLE}

    def task(self) -> Task:
        """The grid, the classes and the point format."""
        self.derive()
        facts, classes = self.dataset["facts"] or {}, []
        described = [name for name in facts if "size" in (facts[name] or ())]
        if strays := [name for name in facts if facts[name] and name not in described]:
            raise InputError(
                f"dataset.facts has no class {strays[0]}. {suggestion(strays[0], described)} A new"
                " one needs a size and a z."
            )
        by_lower_case = {str(name).lower(): name for name in facts}
        wanted = self.dataset["classes"] or list(facts)
        for typed in [wanted] if isinstance(wanted, str) else wanted:
            if (name := by_lower_case.get(str(typed).lower())) is None:
                raise InputError(f"dataset.facts has no class {typed}. {suggestion(typed, facts)}")
            classes.append(
                _plain_object(f"dataset.facts.{name}", ObjectClass, {"name": name, **facts[name]})
            )
        form = {key: self.dataset[key] for key in _POINT_KEYS}
        painted = (name for name in form["fields"] if str(name).startswith(PAINT_PREFIX))
        form["scaling"] = dict.fromkeys(painted, PAINT_GAIN) | (form["scaling"] or {})
        if "derive" in self.dataset and "dtype" in self.dataset:
            form["dtype"] = self.dataset["dtype"]
        points = _plain_object("dataset", PointFormat, form)
        return Task(_plain_object("dataset.grid", Grid, self.dataset["grid"]), classes, points)

    def blueprint(self) -> Blueprint:
        """The task, with the class and arguments of each part of the network."""
        task, parts = self.task(), {}
        for group in PARTS:
            if (config := getattr(self, group)) is None and group not in STAGES:
                continue
            kind, arguments = target_and_arguments(group, config, SUPPLIED.get(group, ()))
            if any(isinstance(value, dict) and TARGET in value for value in arguments.values()):
                raise InputError(
                    f"{group}: a checkpoint stores plain arguments, so no nested {TARGET}."
                )
            parts[group] = Part(kind, arguments)
        return Blueprint(task, **parts)

    def schedule(self) -> Schedule:
        """What makes the optimiser and its scheduler."""
        optimizer = self.optimizer
        kind, _ = target_and_arguments("optimizer", optimizer, ())
        is_torch = isinstance(kind, type) and issubclass(kind, torch.optim.Optimizer)
        if not (is_torch or optimizer.get(PARTIAL)):
            if self.scheduler:
                raise InputError(
                    "This optimizer has a schedule of its own. scheduler goes with a torch"
                    " optimiser, such as optimizer=adamw."
                )
            return instantiate("optimizer", optimizer)
        scheduler = {**self.scheduler, PARTIAL: True} if self.scheduler else {}
        interval = scheduler.pop("interval", "epoch")
        return PartialSchedule(
            instantiate("optimizer", {**optimizer, PARTIAL: True}),
            instantiate("scheduler", scheduler) if scheduler else None,
            interval,
        )

    def reader(self, task: Task, name: Any, training: bool = False) -> Reader:
        """The reader of the split `name`."""
        config = {key: value for key, value in self.dataset.items() if key not in _SHARED_KEYS}
        cache = cache_folder(self.cache)
        return instantiate("dataset", config, split=Split(name, task, cache, training, config))

    def evaluation_data(self, evaluation: Evaluation) -> Any:
        workers = self.hardware().spare_workers() if self.workers is None else self.workers
        supplied = {"evaluation": evaluation, "device_batch_size": self.device_batch_size}
        return instantiate("datamodule", self.datamodule, workers=workers, **supplied)

    def hardware(self) -> "Hardware":
        import pytorch_lightning as pl  # slow to load, and scoring saved results does without

        from pillars.training.hardware import Hardware

        check_arguments("trainer", pl.Trainer, self.trainer | {"sync_batchnorm": False})
        self._sync_batchnorm()
        return Hardware.of(self.trainer)

    def _sync_batchnorm(self) -> bool | int:
        """With `auto`, the fewest frames on a device that its BatchNorm does well with alone."""
        if isinstance(chosen := self.trainer["sync_batchnorm"], bool):
            return chosen
        require_choice("trainer.sync_batchnorm", chosen, ("auto", "true", "false"))
        return min(self.dataset["recipe"]["device_batch_size"], _FRAMES_FOR_BATCHNORM)

    @contextmanager
    def _naming_choices(self) -> Iterator[None]:
        """If the user chose an experiment and a stage, but set nothing within the network or the
        dataset's grid, then a fault lies in that combination."""
        typed = self.typed or {}
        try:
            yield
        except InputError as error:
            chosen = [f"{group}={typed[group]}" for group in PARTS if group in typed]
            within = tuple(f"{g}." for g in (*PARTS, "dataset.grid", "dataset.facts"))
            own = any(key.startswith((*within, "dataset.classes")) for key in typed)
            if own or not (chosen and "experiment" in typed):
                raise
            raise InputError(
                f"{' '.join(chosen)} does not fit the settings of"
                f" experiment={typed['experiment']}. {error}"
            ) from None


def _plain_object(key: str, kind: type, arguments: Config) -> Any:
    check_arguments(key, kind, arguments)
    with blaming(key):
        return kind(**arguments)
