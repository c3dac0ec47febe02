"""A recording's clouds, each with its time and pose, and merged with its earlier sweeps."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib.util import find_spec
from itertools import groupby

import numpy as np

from pillars.console import say
from pillars.errors import InputError, require_extra, some_of
from pillars.runs.feeding import Feed, Input
from pillars.runs.recordings import Recording
from pillars.sensor import SensorFit
from pillars.task import LAG, MAX_LAG
from pillars.tracking.odometry import UNLIKE, Odometry
from pillars.tracking.sweeps import Sweeps, usual_span

_ENOUGH_STEPS = 8  # that match nothing, to tell that the scans are unrelated
_CHECKED_STEPS, _CHECKED_MESSAGES = 3, 100
_NEAR_ORIGIN = 30.0  # metres
_UNKNOWN = "have no pose"


@dataclass(frozen=True, eq=False)
class Moment:
    name: str
    time: float
    pose: np.ndarray  # (4, 4) world_from_sensor, in metres
    item: Input | None = None


class Drive:
    """Yields a recording's `Moment`s. With `needs_order`, unrelated scans are an error; otherwise
    each is taken by itself."""

    def __init__(self, recording: Recording, feed: Feed | None, needs_order: bool) -> None:
        self.recording, self.feed, self.needs_order = recording, feed, needs_order
        self._faults: dict[int, str] = {}  # by frame, why its pose is only a guess
        self._odometry: Odometry | None = None
        self._pose, self._time, self._steps, self._unlike = np.eye(4), 0.0, 0, 0
        self._has_moved = self._is_placed = False

    def __iter__(self) -> Iterator[Moment]:
        recording = self.recording
        if self.feed is None or recording.sources is None:
            for number, name in enumerate(recording.frames):
                yield Moment(name, recording.times[number], self._given(number))
        else:
            self._check_poses(self.feed)
            yield from self._with_clouds(self.feed)
        if self._are_unrelated(least=1):
            self._refuse_unrelated()
        elif len(recording.frames) > 1:
            self._report()

    def _with_clouds(self, feed: Feed) -> Iterator[Moment]:
        recording, form = self.recording, feed.fits.task.points
        numbers = {name: number for number, name in enumerate(recording.frames)}
        sweeps = Sweeps(form, usual_span(form.sweeps))
        assert recording.sources is not None
        is_alone = not (self.needs_order or recording.poses is not None or _can_register())
        if is_alone and len(recording.frames) > 1:
            say("Note: no sweeps are merged. That needs poses=, or the extra `registration`.")
        for item in feed.of_recording(recording.name, recording.sources):
            number = numbers[item.name]
            time, is_merged = float(recording.times[number]), LAG in item.cloud.fields
            if is_alone or self._are_unrelated() or (is_merged and not self.needs_order):
                if self.needs_order:
                    return
                yield Moment(item.name, time, np.eye(4), item)
                continue
            pose = self._pose_of(number, time, item)
            if number in self._faults or (
                recording.known is not None and number - 1 in self._faults
            ):
                sweeps.clear()
            if form.sweeps > 1 and not is_merged:
                item = replace(item, points=_merged(sweeps, item, pose, time))
            yield Moment(item.name, time, pose, item)

    def _pose_of(self, number: int, time: float, item: Input) -> np.ndarray:
        self._is_placed |= _is_placed(item.fit)
        if self._is_placed:
            return np.eye(4)
        if self.recording.poses is not None:
            return self._given(number)
        is_first = self._odometry is None or time - self._time > MAX_LAG
        if self._odometry is None or is_first:
            self._odometry = _odometry_for(item.fit)
        step, self._time = self._odometry(item.points, 0 if is_first else time - self._time), time
        if not is_first:
            self._pose = self._pose @ step.pose
            self._has_moved |= not np.allclose(step.pose, np.eye(4))
            self._steps, self._unlike = self._steps + 1, self._unlike + (step.fault == UNLIKE)
            if step.fault:
                self._faults[number] = step.fault
        return self._pose

    def _given(self, number: int) -> np.ndarray:
        poses, known = self.recording.poses, self.recording.known
        if known is not None and not known[number]:
            self._faults[number] = _UNKNOWN
        return np.eye(4) if poses is None else poses[number]

    def _check_poses(self, feed: Feed) -> None:
        """Where they claim the most motion, the scans must not clearly show another."""
        recording, poses = self.recording, self.recording.poses
        if poses is None or len(poses) < 2 or recording.sources is None:
            return
        steps = np.linalg.inv(poses[:-1]) @ poses[1:]
        lengths = np.linalg.norm(steps[:, :3, 3], axis=1) * (np.diff(recording.times) <= 1)
        if recording.known is not None:
            lengths *= recording.known[:-1] & recording.known[1:]
        chosen = np.argsort(-lengths[: _CHECKED_MESSAGES if recording.sensor else None])
        pairs = {n: recording.frames[n : n + 2] for n in chosen[:_CHECKED_STEPS] if lengths[n]}
        if pairs and not _can_register():
            say("Note: checking the poses against the scans needs the extra `registration`.")
            return
        wanted = {name for pair in pairs.values() for name in pair}
        read = feed.of_recording(recording.name, recording.sources, wanted, quiet=True)
        items = {item.name: item for item in read}
        faults = []
        for number, (first, second) in pairs.items():
            if {first, second} <= items.keys() and not _is_placed(fit := items[first].fit):
                clouds, times = (items[first].points, items[second].points), recording.times
                seconds, claimed = times[number + 1] - times[number], steps[number]
                if (true := _odometry_for(fit).correction(*clouds, seconds, claimed)) is not None:
                    faults.append(
                        f"from {first} to {second} they move the sensor by {_metres(claimed)}, and"
                        f" the scans show {_metres(true)}"
                    )
        if 2 * len(faults) > len(pairs):
            raise InputError(
                f"The {recording.origin} do not match the scans: {faults[0]}. They must be the"
                " LiDAR's own world_from_sensor, in metres. With poses=scans, they are estimated."
            )

    def _are_unrelated(self, least: int = _ENOUGH_STEPS) -> bool:
        return self._unlike >= least and 2 * self._unlike > self._steps

    def _refuse_unrelated(self) -> None:
        whose = f" of {self.recording.name}" if self.recording.name else ""
        fault = (
            f"{self._unlike} of the first {self._steps + 1} scans{whose} {UNLIKE}, so they do not"
            " seem to be consecutive."
        )
        if self.needs_order:
            raise InputError(f"{fault} For unrelated scans use `pillars predict`, or give poses=.")
        say(f"Note: {fault} No sweeps are merged there; poses= would allow it.")

    def _report(self) -> None:
        recording, origin = self.recording, self.recording.origin
        if self._is_placed:
            origin = "the clouds are in a map's coordinates already"
        elif self._steps > len(self._faults):
            origin = "poses from the scans" if self._has_moved else "the sensor is fixed"
        elif not origin and not self.needs_order:
            return
        origin = origin or "no poses, so the sensor is taken to be fixed (poses= gives them)"
        title = f"Recording {recording.name}".strip()
        say(f"{title}: {len(recording.frames):,} frames; {recording.clock}; {origin}.")
        for fault in dict.fromkeys(self._faults.values()):
            numbers = [number for number, own in self._faults.items() if own == fault]
            say(
                f"Warning: {len(numbers):,} frame(s) {fault}: {_ranges(numbers, recording.frames)}."
                " Their motion is a guess, and no sweeps are merged across them."
            )


def _is_placed(fit: SensorFit) -> bool:
    """Whether a cloud is in a map's coordinates. Near the origin, registration finds no motion."""
    return math.hypot(*(fit.centre or (0, 0))[:2]) > _NEAR_ORIGIN


def _can_register() -> bool:
    return find_spec("small_gicp") is not None


def _odometry_for(fit: SensorFit) -> Odometry:
    require_extra("registration", "With no poses=, tracking", "small_gicp")
    level = fit.model_from_cloud()
    level[:3, 3] = 0
    return Odometry(level, fit.units or 1)


def _merged(sweeps: Sweeps, item: Input, pose: np.ndarray, time: float) -> np.ndarray:
    """Sweeps are merged in float32 and in the cloud's unit, so a map's are measured from nearby."""
    origin = np.zeros(item.points.shape[1])
    origin[:3] = item.cloud.origin
    pose = pose.copy()
    pose[:3, 3] = pose[:3, 3] / (item.fit.units or 1) + origin[:3]
    if not origin.any():
        return sweeps.merged(item.points[:, :-1], pose, time)
    return sweeps.merged((item.points - origin)[:, :-1], pose, time) + origin


def _metres(step: np.ndarray) -> str:
    return "({:.2f}, {:.2f}, {:.2f}) m".format(*step[:3, 3].round(2) + 0.0)


def _ranges(numbers: list[int], names: list[str]) -> str:
    runs = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda e: e[1] - e[0])]
    return some_of([" to ".join(dict.fromkeys([names[r[0]], names[r[-1]]])) for r in runs], 10)
