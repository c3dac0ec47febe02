"""From point files to a model's input, each with its sensor fit."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from pillars.console import say
from pillars.errors import InputError
from pillars.inference.inputs import model_input
from pillars.io.cloud import Cloud
from pillars.io.las import file_units
from pillars.io.sources import Sources
from pillars.runs.sensors import Fits
from pillars.sensor import SensorFit
from pillars.sensor.estimation import CLOUDS, Reading
from pillars.sensor.profile import evenly
from pillars.task import LAG

_BAG_STEP = 5  # messages between those that a bag's fit is estimated from


@dataclass(frozen=True, eq=False)
class Input:
    """One cloud, ready for a `Detector`."""

    name: str
    path: Path | None  # None for a bag's message
    cloud: Cloud
    points: np.ndarray  # (N, D) the model's fields, in the file's frame
    fit: SensorFit
    recording: str
    units: np.ndarray  # (3,) metres in those of its file, where that states them


@dataclass
class Feed:
    """Yields the clouds that can be used, and keeps the errors of the others."""

    sources: Sources
    fits: Fits
    painter: Any
    failures: list[str] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)

    def __iter__(self) -> Iterator[Input]:
        self.report_unused()
        for recording, sources in self.sources.recordings().items():
            yield from self.of_recording(recording, sources)

    def of_recording(
        self,
        recording: str,
        sources: Sources,
        only: Collection[str] | None = None,
        quiet: bool = False,
    ) -> Iterator[Input]:
        """All its clouds, or `only` some. `quiet` is for those that are read a second time."""
        for name, cloud in sources if only is None else sources.named(only):
            try:
                if isinstance(cloud, InputError):
                    raise cloud
                points, units = self._points(name, cloud), file_units(sources.files.get(name))
                if self.fits.stated.units not in (None, 1) and (units != 1).any():
                    raise InputError(f"{sources.files[name]} states its units. Leave out units=.")
                fit = self._fit(recording, sources, name, cloud, points)
            except InputError as error:  # one bad file must not cost the others' boxes
                if not quiet:
                    self.skip(str(error))
                continue
            if not quiet:
                self.dropped.update(cloud.dropped)
            yield Input(name, sources.files.get(name), cloud, points, fit, recording, units)

    def first(self, count: int) -> list[Input]:
        """A look at the first usable clouds, which reports nothing of the others."""
        parts = (self.of_recording(*each, quiet=True) for each in self.sources.recordings().items())
        return list(islice(chain.from_iterable(parts), count))

    def skip(self, reason: str) -> None:
        if self.failures or len(self.sources.files) > 1:  # or else the command's error says it
            say(f"Skipped: {reason}")
        self.failures.append(reason)

    def report_unused(self) -> None:
        for note in self.sources.unused.notes():
            say(f"Note: {note}")

    def report(self) -> None:
        if counts := [f"{count:,} ({reason})" for reason, count in self.dropped.items() if count]:
            say(f"Note: points were dropped: {', '.join(counts)}.")

    def _points(self, name: str, cloud: Cloud) -> np.ndarray:
        """(N, D) with the model's fields, and zeros for an intensity that the file lacks."""
        fields = list(self.painter.stored_fields)
        if LAG in cloud.fields and LAG not in fields:
            fields.append(LAG)
        points = cloud.points
        if fields != list(cloud.fields):
            points = np.zeros((len(points), len(fields)), points.dtype)
            for number, own in enumerate(fields):
                if own in cloud.fields:
                    points[:, number] = cloud.points[:, cloud.fields.index(own)]
        points = self.painter(points, self.sources.files.get(name) or Path(name))
        return model_input(self.fits.task.points, points).numpy()

    def _fit(
        self, recording: str, sources: Sources, name: str, cloud: Cloud, points: np.ndarray
    ) -> SensorFit:
        if (stated := self.fits.stated).is_complete:
            if not cloud.origin.any():
                return stated
            # A map's coordinates mean nothing to a model. `origin` is on the ground.
            z_offset = stated.z_offset or self.fits.task.ground
            return replace(stated, centre=cloud.origin * (stated.units or 1), z_offset=z_offset)
        try:
            if recording not in self.fits.recordings:
                Reading.of(self.fits.task, points, stated)  # it raises if the cloud is nonsense
                self.fits.estimate(recording, chain([points], self._later_clouds(sources, name)))
            return self.fits.of_cloud(recording, name, points)
        except InputError as error:
            raise InputError(f"{self.sources.files.get(name, name)}: {error}") from None

    def _later_clouds(self, sources: Sources, first: str) -> Iterator[np.ndarray]:
        """Usable ones from all over a folder, or from the start of a bag."""
        if first in sources.files:
            chosen = evenly(list(sources.files.items()), CLOUDS)
            clouds = iter(sources.only({name: path for name, path in chosen if name != first}))
        else:
            clouds = islice(sources, _BAG_STEP, CLOUDS * _BAG_STEP, _BAG_STEP)
        for name, cloud in clouds:
            with suppress(InputError):  # it is reported when its turn comes
                if not isinstance(cloud, InputError):
                    Reading.of(
                        self.fits.task, points := self._points(name, cloud), self.fits.stated
                    )
                    yield points
