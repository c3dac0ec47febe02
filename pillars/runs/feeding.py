"""From point files to a model's input, with a word on what does not suit the model."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pillars.console import say
from pillars.errors import InputError, MissingField
from pillars.io.cloud import Cloud
from pillars.io.sources import Sources
from pillars.sensor.profile import differences, sample_of, trained_ground
from pillars.task import LAG, Task

_LEAST_IN_RANGE = 0.05


@dataclass(frozen=True, eq=False)
class Input:
    name: str
    path: Path | None  # None for a bag's message
    cloud: Cloud
    points: np.ndarray  # (N, D) as the model takes them
    lift: float  # added to z


@dataclass
class Feed:
    """Yields the clouds that can be read, and keeps the errors of the others."""

    sources: Sources
    task: Task
    painter: Any
    z_offset: float | None
    intensity_factor: float
    failures: list[str] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)
    unlike: Counter[str] = field(default_factory=Counter)  # clouds, by what sets them apart

    def __iter__(self) -> Iterator[Input]:
        for name, cloud in self.sources:
            try:
                if isinstance(cloud, InputError):
                    raise cloud
                item = self._prepare(name, cloud)
            except InputError as error:  # one bad file must not cost the others' boxes
                self.failures.append(str(error))
                if isinstance(error, MissingField) and "intensity" in error.fields:
                    self.failures[-1] += " To go without it, give intensity_factor=0"
                say(f"Skipped: {self.failures[-1]}")
                continue
            self.dropped.update(cloud.dropped)
            for kind, message in self._doubts(item).items():
                if kind not in self.unlike:
                    say(f"Warning: {name}: {message}")
                self.unlike[kind] += 1
            yield item

    def report(self) -> None:
        if counts := [f"{count:,} ({reason})" for reason, count in self.dropped.items() if count]:
            say(f"Note: points were dropped: {', '.join(counts)}.")
        for kind, count in self.unlike.items():
            if count > 1:
                say(f"Warning: in {count} clouds, {kind} is far from the training data's.")

    def _prepare(self, name: str, cloud: Cloud) -> Input:
        fields, local = list(self.painter.stored_fields), cloud.local()
        fields += [LAG] * (LAG in cloud.fields and LAG not in fields)
        points = np.zeros((len(local), len(fields)), np.float32)
        for number, own in enumerate(fields):
            if own in cloud.fields:
                factor = self.intensity_factor if own == "intensity" else 1
                points[:, number] = local[:, cloud.fields.index(own)] * factor
        path = self.sources.files.get(name)
        points = self.painter(points, path or Path(name))
        # A map's heights mean nothing to a model, and its local frame has the ground at zero.
        lift = trained_ground(self.task) if cloud.origin.any() else 0.0
        points[:, 2] += (lift := lift if self.z_offset is None else self.z_offset)
        return Input(name, path, cloud, points, lift)

    def _doubts(self, item: Input) -> dict[str, str]:
        form, doubts = self.task.points, {}
        ground, top = differences(self.task, item.points)
        if ground is not None:
            trained = trained_ground(self.task)
            doubts["the ground height"] = (
                f"the ground is at z = {ground - item.lift:.2f} m, and the model was trained with"
                f" it at {trained:.2f} m. Try z_offset={trained - ground + item.lift:.2f}"
            )
        if top is not None and form.intensity_top:
            top /= self.intensity_factor
            doubts["the intensity scale"] = (
                f"intensity is on a scale up to {top:g}, and the model was trained on one up to"
                f" {form.intensity_top:g}. Try intensity_factor={form.intensity_top / top:.3g}"
            )
        covered = self.task.grid.covers(torch.tensor(sample_of(item.points))).float().mean()
        if covered < _LEAST_IN_RANGE:
            doubts["the range"] = (
                f"only {covered:.0%} of the points lie over the model's range,"
                f" {list(self.task.grid.range)}. Are they in metres, with z up?"
            )
        return doubts
