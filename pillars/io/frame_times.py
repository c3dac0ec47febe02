"""Which frames make a recording, and when each was taken, by their names."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from pillars.errors import InputError, reported_as
from pillars.io.files import read_text
from pillars.io.listing import natural_key

TIME_FILES = ("timestamps.txt", "times.txt")  # of KITTI raw, and of KITTI odometry

_MESSAGE = re.compile(r"(.*)_\d{6,}_\d+\.\d{9}")  # a bag's, as `Sources` names it
_LAST_NUMBER = re.compile(r"\d+(?=\D*$)")
_DATE = r"(20\d\d)\D?([01]\d)\D?([0-3]\d)\D?([0-2]\d)\D?([0-5]\d)\D?([0-5]\d)"
_FRACTION = r"(?:(?P<mark>[._-]?)(?P<part>\d{1,9}))?(?!\d)"


def _of_date(match: re.Match[str]) -> float:
    year, month, day, hour, minute, second = map(int, match.groups()[:6])
    return datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp()


_CLOCKS: dict[re.Pattern[str], Callable[[re.Match[str]], float]] = {
    re.compile(rf"(?<!\d){_DATE}{_FRACTION}"): _of_date,
    re.compile(rf"(?<![\d.])([12]\d{{9}}){_FRACTION}"): lambda match: int(match[1]),
    re.compile(r"(\d+)(?P<mark>\.)(?P<part>\d+)$"): lambda match: int(match[1]),
}


def recordings_of(names: Sequence[str]) -> dict[str, list[str]]:
    """The frames of each bag and each folder, in order. A folder holds several recordings if its
    names differ in more than their number or time, as day1_007 and day2_007 do."""
    recordings: dict[str, list[str]] = {}
    folders: dict[str, list[str]] = {}
    for name in sorted(names, key=natural_key):
        if message := _MESSAGE.fullmatch(name):
            recordings.setdefault(message[1], []).append(name)
        else:
            folders.setdefault(name.rpartition("/")[0], []).append(name)
    for folder, own in folders.items():
        stems = _stems([name.rpartition("/")[2] for name in own])
        several = len(set(stems)) > 1
        for name, stem in zip(own, stems, strict=True):
            title = f"{folder}/{stem.strip('_-. ')}".strip("/") if several else folder
            recordings.setdefault(title, []).append(name)
    return dict(sorted(recordings.items(), key=lambda entry: natural_key(entry[1][0])))


def named_times(names: Sequence[str]) -> np.ndarray | None:
    """(F,) seconds, if the names hold a date, Unix time in any unit, or seconds with decimals."""
    clock = _clock([name.rpartition("/")[2] for name in names])
    return None if clock is None else clock[1]


def counted_times(names: Sequence[str], rate: float) -> np.ndarray:
    """At `rate` frames a second. A gap in the names' numbers stands for dropped frames."""
    numbers = [_LAST_NUMBER.search(name.rpartition("/")[2]) for name in names]
    steps = np.diff([float(number[0][-15:]) if number else np.nan for number in numbers])
    if not len(steps) or not (steps > 0).all() or named_times(names) is not None:
        return np.arange(len(names)) / rate
    return np.r_[0, steps.cumsum()] / np.sort(steps)[(len(steps) - 1) // 2] / rate


def read_times(path: Path) -> np.ndarray:
    """A line for each frame: seconds, or a date and time."""
    lines = [line.strip() for line in read_text(path).splitlines() if line.strip()]
    with reported_as(f"{path} is not a list of times", ValueError, remedy="Or give rate=."):
        if lines and ":" in lines[0]:
            return np.array([datetime.fromisoformat(f"{t}Z").timestamp() for t in lines])
        return np.array([float(line.replace(",", ".")) for line in lines])


def require_rising(names: Sequence[str], times: np.ndarray) -> None:
    if len(faults := np.flatnonzero(~(np.diff(times) > 0))):
        number = faults[0]
        back = times[number] - times[number + 1]
        raise InputError(
            f"Time {f'runs backwards by {back:.3g} s' if back > 0 else 'stands still'} from"
            f" {names[number]} to {names[number + 1]}. If the frames are in the right order, give"
            " rate=."
        )


def _clock(names: Sequence[str]) -> tuple[re.Pattern[str], np.ndarray] | None:
    """The first kind of time that all the names hold, and that tells most of them apart."""
    for pattern, seconds_of in _CLOCKS.items():
        matches = [match for name in names if (match := pattern.search(name))]
        if not names or len(matches) < len(names):
            continue
        # After a point, digits are decimals. Elsewhere they are a count, which may lack its zeros.
        width = max(len(match["part"] or "") for match in matches)
        parts = [(m["part"] or "").zfill(0 if m["mark"] == "." else width) for m in matches]
        try:
            times = [seconds_of(m) + float(f"0.{p}") for m, p in zip(matches, parts, strict=True)]
        except ValueError:  # no such day
            continue
        if 2 * len(set(times)) > len(times):
            return pattern, np.array(times)
    return None


def _stems(names: list[str]) -> list[str]:
    """What is left of each name without its time or number."""
    clock = _clock(names)
    stems = [(clock[0] if clock else _LAST_NUMBER).sub("", name, 1) for name in names]
    for _ in range(2):
        if 2 * len(set(stems)) <= len(stems):
            return stems
        stems = [_LAST_NUMBER.sub("", stem) for stem in stems]
    return [""] * len(names)
