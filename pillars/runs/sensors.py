"""The sensor fit in commands: its settings, its line of output and its file."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np

from pillars.console import say
from pillars.io.files import write_json
from pillars.sensor import RecordingFit, SensorFit
from pillars.sensor.fit import AS_IT_IS
from pillars.sensor.summary import fit_summary
from pillars.task import Task

FILE_NAME = "sensor.json"

_MOST_PRINTED = 10  # recordings


@dataclass(kw_only=True)
class SensorSettings:
    """conf/_sensor.yaml explains each."""

    adapt: bool = True
    units: str | float | None = None
    pitch: float | None = None
    roll: float | None = None
    z_offset: float | None = None
    intensity_factor: float | None = None
    turns: int | None = None

    def stated(self) -> SensorFit:
        """The parts of the fit that are not to be estimated."""
        names = [field.name for field in fields(SensorSettings) if field.name != "adapt"]
        fit = SensorFit(**{name: getattr(self, name) for name in names})
        return fit if self.adapt else fit.filled(AS_IT_IS)


class Fits:
    """A command's fit for each recording. `searched` says whether to tell how far that reaches."""

    def __init__(self, task: Task, stated: SensorFit, searched: bool = True) -> None:
        self.task, self.stated, self.searched = task, stated, searched
        self.recordings: dict[str, RecordingFit] = {}
        self.exceptions: dict[str, SensorFit] = {}  # clouds that are unlike their recording

    def estimate(self, name: str, clouds: Iterable[np.ndarray]) -> RecordingFit:
        """From some of a recording's clouds. It is printed."""
        self.recordings[name] = recording = RecordingFit(self.task, clouds, self.stated)
        if len(self.recordings) <= _MOST_PRINTED:
            title = f"Sensor fit for {name}" if name else "Sensor fit"
            say(f"{title}: {fit_summary(recording, self.searched)}")
        return recording

    def of_cloud(self, recording_name: str, name: str, points: np.ndarray) -> SensorFit:
        recording = self.recordings[recording_name]
        fit, usual = recording.of_cloud(points), recording.fit
        if replace(fit, turns=usual.turns) != usual:
            self.exceptions[name] = fit
        return fit

    def save(self, folder: Path) -> None:
        """Write sensor.json, and say what the printed lines have not."""
        if not self.recordings:
            return
        recordings = {name: each.shared() for name, each in self.recordings.items()}
        path = folder / FILE_NAME
        write_json(path, {"recordings": _plain(recordings), "clouds": _plain(self.exceptions)})
        if self.exceptions:
            say(f"{len(self.exceptions):,} cloud(s) have a fit of their own: see {path}")
        elif len(recordings) > _MOST_PRINTED:
            say(f"The fits of all {len(recordings):,} recordings are in {path}")


def _plain(fits: Mapping[str, SensorFit]) -> dict[str, dict]:
    return {name: fit.to_plain() for name, fit in fits.items()}
