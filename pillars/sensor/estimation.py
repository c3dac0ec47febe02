"""Estimating a `SensorFit` from one cloud, or from several of a recording."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pillars.errors import InputError
from pillars.geometry.ground import ground_height
from pillars.sensor import coverage
from pillars.sensor.fit import SensorFit
from pillars.sensor.ground import Plane, ground_plane, level_rotation
from pillars.sensor.intensity import QUANTILES, IntensityFit, are_alike, fit_intensity, quantiles_of
from pillars.sensor.profile import LEVEL_DEGREES, finite_sample
from pillars.sensor.turns import direction_of, turns_all_round
from pillars.sensor.units import guess_unit, require_z_up
from pillars.task import Task

CLOUDS = 8
"""How many of a recording's clouds are worth reading."""

# Roads and suspensions move the ground this much, and a model has learned to bear it.
_LEVEL_ALONG = 2.2  # degrees, in the direction that a one-sided range lies in
_SAME_HEIGHT, _SAME_HEIGHT_ALL_ROUND = 0.35, 0.6  # metres; a range all round sees more slopes
# A cloud that differs from its recording by more than this is from another mount.
_OTHER_TILT, _OTHER_HEIGHT = 8.0, 1.0


@dataclass(frozen=True, eq=False)
class Reading:
    """What a sample of one cloud shows."""

    count: int
    unit: float
    centre: np.ndarray  # (3,)
    is_map: bool
    turns: int
    plane: Plane | None  # seen from `centre`
    quantiles: np.ndarray  # of the intensity
    xy: np.ndarray  # (N, 2) the sample, from `centre`

    @classmethod
    def of(cls, task: Task, points: np.ndarray, stated: SensorFit) -> Self:
        """(N, D) points with the model's fields."""
        sample, fields = finite_sample(points), task.points.fields
        unit = stated.units or (guess_unit(sample[:, :3], len(points)) if task.is_level else 1.0)
        xyz = sample[:, :3] * unit
        centre = np.array(stated.centre or [*coverage.sensor_position(task.grid, xyz[:, :2]), 0])
        xyz -= centre
        is_map = coverage.is_map(task, xyz[:, :2]) if stated.windows is None else stated.windows
        if centre.any() and stated.centre is None and stated.z_offset is None:
            # Heights in a map mean nothing to a model, even where the ground is not clear.
            centre[2] = round(float(np.nan_to_num(ground_height(xyz))) - task.ground, 2)
            xyz[:, 2] -= centre[2]
        plane = None
        if stated.is_tilted:
            xyz = xyz @ level_rotation(stated.pitch or 0, stated.roll or 0).T
        if task.is_level and not is_map and (plane := ground_plane(xyz)) is None:
            require_z_up(xyz)
        turns = coverage.turns_for(task, xyz[:, :2])
        if is_map or centre[:2].any():  # the sensor may have faced any way
            turns = turns_all_round(task.grid)
        quantiles = np.zeros(QUANTILES)
        if "intensity" in fields and len(sample):
            quantiles = quantiles_of(sample[:, fields.index("intensity")])
        count = len(points) if len(sample) else 0
        return cls(count, unit, centre, is_map, turns, plane, quantiles, xyz[:, :2])

    @property
    def is_placed(self) -> bool:
        """Whether its coordinates are those of a map or of odometry, rather than the sensor's."""
        return self.is_map or bool(self.centre.any())


class RecordingFit:
    """One fit for the clouds of a recording, from some of them. `stated` parts are not estimated.

    A cloud that is in a map's coordinates, or clearly from another sensor, gets a fit of its own.
    """

    def __init__(self, task: Task, clouds: Iterable[np.ndarray], stated: SensorFit) -> None:
        self.task, self.stated = task, stated
        if not (readings := [Reading.of(task, cloud, stated) for cloud in clouds]):
            raise InputError("A sensor fit needs at least one cloud.")
        self.usual = _median([each for each in readings if each.count] or readings)
        self.fit = fit_of(task, self.usual, stated)

    @property
    def has_ground(self) -> bool:
        """False if a ground was looked for and none was clear."""
        return not lacks_ground(self.task, self.usual, self.stated)

    def shared(self) -> SensorFit:
        """The parts that hold for all its clouds; None for those that depend on the cloud."""
        if not self.usual.is_placed:
            return self.fit
        levels = self.fit.intensity_levels
        common = SensorFit(
            self.fit.units, None, None, None, None, self.fit.intensity_factor, levels
        )
        return self.stated.filled(common)

    def of_cloud(self, points: np.ndarray) -> SensorFit:
        own, usual = Reading.of(self.task, points, self.stated), self.usual
        if own.count == 0 or are_alike(own.quantiles, usual.quantiles):
            own = replace(own, quantiles=usual.quantiles, count=usual.count)
        if not (own.is_placed or usual.is_placed) and _is_same_mount(own, usual):
            own = replace(own, plane=usual.plane, unit=usual.unit)
        return fit_of(self.task, own, self.stated)


def fit_of(task: Task, reading: Reading, stated: SensorFit) -> SensorFit:
    """Whatever is already like the training data is left alone."""
    intensity = IntensityFit()
    if "intensity" in task.points.fields:
        intensity = fit_intensity(task.points, reading.quantiles, reading.count)
    # A model bears the slopes of its own sensor's data, but another's is better levelled exactly.
    is_other_sensor = bool(intensity.levels) or intensity.factor == 0
    if task.points.intensity_quantiles is None:
        is_other_sensor = intensity.factor != 1
    pitch, roll, z_offset = levelling(task, reading.plane, is_other_sensor)
    estimate = SensorFit(
        reading.unit,
        reading.centre.tolist(),
        pitch,
        roll,
        z_offset,
        *intensity,
        reading.turns,
        reading.is_map,
    )
    return stated.filled(estimate)


def levelling(task: Task, plane: Plane | None, exactly: bool = False) -> tuple[float, float, float]:
    """-> the pitch, roll and z offset that bring a ground to that of the training data."""
    if plane is None:
        return 0.0, 0.0, 0.0
    direction = direction_of(task.grid)
    limits = np.where(0 if direction is None else direction, _LEVEL_ALONG, LEVEL_DEGREES)
    offset = round(task.ground - plane.height, 2)
    if exactly or (np.abs(plane[:2]) > limits).any():
        return round(plane.pitch, 2), round(plane.roll, 2), offset
    same = _SAME_HEIGHT_ALL_ROUND if direction is None else _SAME_HEIGHT
    return 0.0, 0.0, offset if abs(offset) > same else 0.0


def lacks_ground(task: Task, reading: Reading, stated: SensorFit) -> bool:
    """Whether a cloud goes unlevelled because it shows no clear ground."""
    needed = task.is_level and stated.z_offset is None and not reading.is_map
    return needed and reading.count > 0 and reading.plane is None


def _median(readings: Sequence[Reading]) -> Reading:
    """Of those that are of the most common kind."""
    kinds = [(each.unit, each.is_placed) for each in readings]
    usual = [
        r for r, kind in zip(readings, kinds, strict=True) if kind == max(kinds, key=kinds.count)
    ]
    # Some clouds' own values, since the mean of two sensors' would suit neither.
    brightness = sorted(usual, key=lambda each: each.quantiles[10:16].sum())[len(usual) // 2]
    alike = [each.quantiles for each in usual if are_alike(each.quantiles, brightness.quantiles)]
    quantiles = np.median(alike, 0)
    quantiles[-1] = np.max(alike)
    return replace(
        usual[0],
        count=max(each.count for each in usual),
        turns=sorted(each.turns for each in usual)[len(usual) // 2],
        plane=usual[0].plane if usual[0].is_placed else usual_plane([e.plane for e in usual]),
        quantiles=quantiles,
        xy=np.concatenate([each.xy for each in usual]),
    )


def _is_same_mount(own: Reading, usual: Reading) -> bool:
    if own.plane is None or usual.plane is None:
        return own.plane is None
    return own.unit == usual.unit and are_close(own.plane, usual.plane)


def usual_plane(grounds: Sequence[Plane | None]) -> Plane | None:
    """The median of those that are like the middle one; None unless half the clouds show one."""
    planes = sorted(filter(None, grounds), key=lambda plane: plane.height)
    if not planes or 2 * len(planes) < len(grounds):
        return None
    middle = planes[len(planes) // 2]
    return Plane(*np.median([each for each in planes if are_close(each, middle)], 0).tolist())


def are_close(first: Plane, second: Plane) -> bool:
    """Whether two grounds may be seen from one mount."""
    gaps = np.abs(np.subtract(first, second))
    return bool(gaps[:2].max() <= _OTHER_TILT and gaps[2] <= _OTHER_HEIGHT)
