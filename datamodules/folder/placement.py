"""Bringing a folder's recordings into one frame: level, at one height, on one intensity scale."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from pillars.errors import InputError
from pillars.geometry.ground import ground_height
from pillars.io.cloud import Cloud
from pillars.sensor.estimation import CLOUDS, are_close, usual_plane
from pillars.sensor.fit import AS_IT_IS, SensorFit
from pillars.sensor.ground import Plane, ground_plane, level_rotation
from pillars.sensor.intensity import quantiles_of, scale_of, times_apart
from pillars.sensor.profile import LEVEL_DEGREES, evenly, finite_sample

_CLOUDS_OF_FOLDER = 16
_MOVING = 40.0  # metres between the clouds' middles, which no fixed sensor's differ by
_SAME_HEIGHT = 0.6  # metres
_SAME_SCALE = 2.0  # times


@dataclass(frozen=True, eq=False)
class _Facts:
    """Of one cloud, or the usual ones of several."""

    middle: np.ndarray  # (3,) on the ground
    is_far: bool  # in a map's coordinates
    plane: Plane | None  # in the file's frame
    quantiles: np.ndarray | None  # of the intensity

    @classmethod
    def of(cls, cloud: Cloud) -> Self:
        sample = finite_sample(cloud.points)
        middle = np.median(sample[:, :3], 0) if len(sample) else np.zeros(3)
        middle[2] = np.nan_to_num(ground_height(sample), nan=middle[2])
        middle = cloud.origin if cloud.origin.any() else np.array([*middle[:2].round(), middle[2]])
        values = sample[:, cloud.fields.index("intensity")] if "intensity" in cloud.fields else None
        quantiles = quantiles_of(values) if values is not None and values.any() else None
        plane = ground_plane(sample[:, :3], middle[:2].tolist())
        return cls(middle, bool(cloud.origin.any()), plane, quantiles)

    @classmethod
    def usual(cls, several: Sequence[Self]) -> Self | None:
        if not several:
            return None
        plane = usual_plane([each.plane for each in several])
        scales = [each.quantiles for each in several if each.quantiles is not None]
        scales.sort(key=lambda quantiles: quantiles[-1])
        return replace(
            several[0], plane=plane, quantiles=scales[len(scales) // 2] if scales else None
        )


class Placement:
    """Each frame's fit to the folder's usual frame. `read` gives a cloud by name.

    A recording is the frames in one folder. Its clouds share a fit, unless they move through a
    map's or odometry's coordinates, or are clearly from different mounts.
    """

    def __init__(self, names: Sequence[str], read: Callable[[str], Cloud], adapt: bool) -> None:
        self.names, self.read, self.adapt = names, read, adapt
        self._facts: dict[str, _Facts | None] = {}
        self._recordings: dict[str, tuple[_Facts | None, bool]] = {}

    def fit(self, name: str, cloud: Cloud | None = None) -> SensorFit:
        """Without `cloud`, it is read only if its own ground is needed."""
        if not self.adapt:
            origin = (cloud or self.read(name)).origin
            return replace(AS_IT_IS, centre=origin.tolist())
        usual, uniform = self._recording(recording_of(name))
        own = (
            self._facts_of(name, cloud) if cloud is not None or not uniform or self.moves else usual
        )
        if own is None or usual is None or self._usual is None:
            return AS_IT_IS
        factor = self._intensity_factor(own, usual)
        if self.moves or own.is_far:
            return replace(_on_own_ground(own), intensity_factor=factor)
        alike = uniform or not (own.plane and usual.plane) or are_close(own.plane, usual.plane)
        return replace(self._levelled(usual.plane if alike else own.plane), intensity_factor=factor)

    def ground(self, name: str) -> Plane | None:
        """A cloud's own, in its file's frame."""
        facts = self._facts_of(name)
        return facts.plane if facts else None

    @cached_property
    def moves(self) -> bool:
        """Whether the clouds are in coordinates that their sensor travels through."""
        middles = np.reshape([each.middle[:2] for each in self._sample], (-1, 2))
        return len(middles) > 1 and math.hypot(*np.ptp(middles, axis=0)) > _MOVING

    def notes(self) -> list[str]:
        """What is done to some of the clouds."""
        if not self.adapt:
            return []
        if self.moves:
            return ["The clouds travel through a map's coordinates, so each is centred on itself."]
        notes = {}
        for name in evenly(self.names, _CLOUDS_OF_FOLDER):
            if self._facts_of(name) is None:
                continue
            fit = replace(self.fit(name), centre=None)
            keys = ("pitch", "roll", "z_offset", "intensity_factor")
            changes = [
                f"{k}={getattr(fit, k):.3g}"
                for k in keys
                if getattr(fit, k) != getattr(AS_IT_IS, k)
            ]
            if changes:
                where = recording_of(name) or "the folder"
                notes[where] = f"Sensor fit for {where}, labels included: {', '.join(changes)}."
        return list(notes.values())

    @cached_property
    def _sample(self) -> list[_Facts]:
        return self._readable(evenly(self.names, _CLOUDS_OF_FOLDER))

    @cached_property
    def _usual(self) -> _Facts | None:
        return _Facts.usual(self._sample)

    def _recording(self, recording: str) -> tuple[_Facts | None, bool]:
        """-> its usual facts, and whether those hold for all the clouds that were read."""
        if recording not in self._recordings:
            several = self._readable(evenly(self._members[recording], CLOUDS))
            usual = _Facts.usual(several)
            planes = [each.plane for each in several if each.plane]
            uniform = not any(each.is_far for each in several) and (
                usual is None
                or usual.plane is None
                or all(are_close(p, usual.plane) for p in planes)
            )
            self._recordings[recording] = usual, uniform
        return self._recordings[recording]

    @cached_property
    def _members(self) -> dict[str, list[str]]:
        members: dict[str, list[str]] = {}
        for name in self.names:
            members.setdefault(recording_of(name), []).append(name)
        return members

    def _readable(self, names: Sequence[str]) -> list[_Facts]:
        return [facts for name in names if (facts := self._facts_of(name)) is not None]

    def _facts_of(self, name: str, cloud: Cloud | None = None) -> _Facts | None:
        if name not in self._facts:
            facts = None
            with suppress(InputError, OSError):  # it is reported when its points are needed
                cloud = cloud or self.read(name)
                facts = _Facts.of(cloud) if len(cloud.points) else None
            self._facts[name] = facts
        return self._facts[name]

    def _levelled(self, plane: Plane | None) -> SensorFit:
        if plane is None:
            return AS_IT_IS
        usual = self._usual.plane if self._usual and self._usual.plane else plane
        offset = round(usual.height - plane.height, 2)
        fit = replace(AS_IT_IS, z_offset=offset if abs(offset) > _SAME_HEIGHT else 0.0)
        if max(abs(plane.pitch), abs(plane.roll)) <= LEVEL_DEGREES:
            return fit
        return replace(fit, pitch=round(plane.pitch, 2), roll=round(plane.roll, 2))

    def _intensity_factor(self, own: _Facts, recording: _Facts) -> float:
        """From the top of its scale to that of the folder's, if that also makes them more alike."""
        usual, theirs = self._usual.quantiles if self._usual else None, recording.quantiles
        if usual is None or own.quantiles is None:
            return 1.0
        if theirs is None or times_apart(own.quantiles, theirs) > 10:
            theirs = own.quantiles
        factor = scale_of(usual[-1]) / scale_of(theirs[-1])
        helps = times_apart(theirs * factor, usual) < times_apart(theirs, usual)
        return float(factor) if helps and max(factor, 1 / factor) > _SAME_SCALE else 1.0


def recording_of(name: str) -> str:
    return name.rpartition("/")[0]


def _on_own_ground(facts: _Facts) -> SensorFit:
    """With the ground at the cloud's middle at the origin."""
    fit, plane = replace(AS_IT_IS, centre=facts.middle.round(2).tolist()), facts.plane
    if plane is None or max(abs(plane.pitch), abs(plane.roll)) <= LEVEL_DEGREES:
        return fit
    fit = replace(fit, pitch=round(plane.pitch, 2), roll=round(plane.roll, 2))
    # The middle's height in the levelled file, against the ground's.
    above = level_rotation(plane.pitch, plane.roll)[2] @ facts.middle - plane.height
    return replace(fit, z_offset=round(float(above), 2))
