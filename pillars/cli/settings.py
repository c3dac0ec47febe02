"""The settings of `train`, `evaluate` and `prepare`, and the objects that they describe."""

import pkgutil
from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta

from pillars import painting
from pillars.checkpoint import Checkpoint
from pillars.cli.config import allow_local_imports
from pillars.cli.instantiate import (
    blaming,
    check_arguments,
    instantiate,
    instantiate_all,
    target_and_arguments,
)
from pillars.derivation import Derivation, Derived
from pillars.errors import InputError, suggestion
from pillars.evaluation import Evaluation
from pillars.grid import Grid
from pillars.io.files import cache_folder
from pillars.nested import TARGET, Config
from pillars.network import STAGES, Blueprint, Part
from pillars.reader import Reader, Split
from pillars.stages import Backbone, Encoder, Head
from pillars.task import ObjectClass, PointFormat, Task

if TYPE_CHECKING:
    from pillars.training.hardware import Hardware

Count = Annotated[int, Meta(ge=1)]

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
_DERIVABLE = ("dataset", *STAGES, "augmentation", "optimizer", "trainer", "batch_size")
_CONTRACTS = {
    "encoder": (Encoder, ("grid", "fields")),
    "backbone": (Backbone, ("inputs",)),
    "head": (Head, ("inputs", "grid", "classes")),
}


@dataclass
class RunSettings:
    """conf/train.yaml explains each."""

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

    def __post_init__(self) -> None:
        allow_local_imports(self.config_dir)
        self.derived: list[Derived] = []

    def show(self, derivation: Derivation) -> None:
        derivation.show_entries()
        derivation.show_notes()

    def derive(self, typed: Collection[str] | None = None) -> Config:
        """Have the dataset fill in what is null, once -> the settings that may have changed.

        Given the keys that were `typed`, the stages are otherwise those of `weights`.
        """
        if (function := self.dataset.get("derive")) is None:
            return {}
        path = vars(self).get("checkpoint") or self.weights
        weights = None if path is None else Checkpoint.load(path, self.trust)
        derivation = Derivation(vars(self), weights, path is not None and path == self.weights)
        if typed is not None:
            derivation.adopt_network(typed)
        with blaming("dataset"):
            pkgutil.resolve_name(function)(derivation)
        self.show(derivation)
        self.dataset["derive"], self.derived = None, derivation.entries
        return {key: getattr(self, key) for key in _DERIVABLE}

    def task(self) -> Task:
        self.derive()
        facts, classes = self.dataset["facts"] or {}, []
        by_lower_case = {str(name).lower(): name for name in facts}
        wanted = self.dataset["classes"] or list(facts)
        for typed in [wanted] if isinstance(wanted, str) else wanted:
            if (name := by_lower_case.get(str(typed).lower())) is None:
                raise InputError(f"dataset.facts has no class {typed}. {suggestion(typed, facts)}")
            classes.append(
                _plain_object(f"dataset.facts.{name}", ObjectClass, {"name": name, **facts[name]})
            )
        form = {key: self.dataset[key] for key in _POINT_KEYS}
        painted = (name for name in form["fields"] if str(name).startswith(painting.PREFIX))
        form["scaling"] = dict.fromkeys(painted, painting.GAIN) | (form["scaling"] or {})
        if "derive" in self.dataset and "dtype" in self.dataset:
            form["dtype"] = self.dataset["dtype"]
        points = _plain_object("dataset", PointFormat, form)
        return Task(_plain_object("dataset.grid", Grid, self.dataset["grid"]), classes, points)

    def blueprint(self) -> Blueprint:
        task, parts = self.task(), []
        for stage in STAGES:
            contract, supplied = _CONTRACTS[stage]
            kind, arguments = target_and_arguments(stage, getattr(self, stage), supplied)
            if not (isinstance(kind, type) and issubclass(kind, contract)):
                raise InputError(
                    f"{stage}: {kind} must subclass pillars.stages.{contract.__name__}."
                )
            if any(isinstance(value, dict) and TARGET in value for value in arguments.values()):
                raise InputError(
                    f"{stage}: a checkpoint stores plain arguments, so no nested {TARGET}."
                )
            parts.append(Part(kind, arguments))
        return Blueprint(task, *parts)

    def reader(self, task: Task, name: Any, training: bool = False) -> Reader:
        config = {key: value for key, value in self.dataset.items() if key not in _SHARED_KEYS}
        cache = cache_folder(self.cache)
        return instantiate("dataset", config, split=Split(name, task, cache, training, config))

    def evaluation_data(self, evaluation: Evaluation) -> Any:
        workers = self.hardware().spare_workers() if self.workers is None else self.workers
        supplied = {"evaluation": evaluation, "device_batch_size": self.device_batch_size}
        return instantiate("datamodule", self.datamodule, workers=workers, **supplied)

    def training_data(self, task: Task) -> Any:
        """Checks both splits, and builds their caches."""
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
            processes=self.hardware().processes,
            seed=self.seed,
            max_epochs=self.trainer["max_epochs"],
            max_steps=self.trainer.get("max_steps", -1),
            balance_classes=self.dataset["balance_classes"],
            limit=self.trainer.get("limit_train_batches"),
        )
        return data

    def hardware(self) -> "Hardware":
        import pytorch_lightning as pl  # slow to load, and scoring saved results does without

        from pillars.training.hardware import Hardware

        check_arguments("trainer", pl.Trainer, self.trainer)
        return Hardware.of(self.trainer)


def _plain_object(key: str, kind: type, arguments: Config) -> Any:
    check_arguments(key, kind, arguments)
    with blaming(key):
        return kind(**arguments)
