"""Each recording's frames with their times and, where a file or a bag has them, their poses."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pillars.errors import InputError
from pillars.io import bags, frame_times
from pillars.io.bag_poses import read_bag_poses
from pillars.io.pose_files import PoseFile, read_poses
from pillars.io.sources import Sources, message_name

_USUAL_RATE = 10


@dataclass(eq=False)
class Recording:
    name: str
    frames: list[str]
    sources: Sources | None = None  # of its clouds
    sensor: str = ""  # its frame in a bag's tf
    times: np.ndarray = field(default_factory=lambda: np.zeros(0))  # (F,) seconds
    poses: np.ndarray | None = None  # (F, 4, 4) world_from_sensor
    known: np.ndarray | None = None  # (F,) whether each pose can be relied on; by default all can
    clock: str = ""  # where the times are from
    origin: str = ""  # where the poses are from
    fault: str = ""  # why its frames cannot be followed through time

    def files(self) -> list[Path]:
        return [] if self.sources is None else list(self.sources.files.values())


def recordings_in(sources: Sources) -> list[Recording]:
    files = {name: path for name, path in sources.files.items() if not bags.is_bag(path)}
    recordings = [
        Recording(name, frames, sources.only({frame: files[frame] for frame in frames}))
        for name, frames in frame_times.recordings_of(list(files)).items()
    ]
    recordings += [
        Recording(name, [], sources.only({name: path}))
        for name, path in sources.files.items()
        if name not in files
    ]
    places = {name: number for number, name in enumerate(sources.files)}
    return sorted(recordings, key=lambda each: places[each.frames[0] if each.frames else each.name])


def recordings_named(frames: Sequence[str]) -> list[Recording]:
    return [Recording(*entry) for entry in frame_times.recordings_of(frames).items()]


def place_in_time(recordings: Sequence[Recording], source: str | None, rate: float | None) -> None:
    """Fill in their times and poses. `source` is `fixed`, `scans`, or a file of poses, which covers
    them all, one after another. By default a bag's own are used."""
    if rate is not None and not 0 < rate < math.inf:
        raise InputError(f"rate must be the frames a second, above 0, not {rate}.")
    poses = None if source in (None, "fixed", "scans") else Path(str(source))
    for recording in recordings:
        if not recording.frames:
            _list_messages(recording)
    file = None if poses is None else read_poses(poses)
    for recording, rows in zip(recordings, _rows_of(recordings, file), strict=True):
        stamps = frame_times.named_times(recording.frames)
        if file is not None and poses is not None:
            _take_poses(recording, file, rows, stamps, poses)
        try:
            stated = (
                None
                if file is None or file.timed is None or rows is None
                else file.timed.times[rows]
            )
            _set_times(recording, stamps, stated, rate)
            if source == "fixed":
                recording.poses = np.tile(np.eye(4), (len(recording.frames), 1, 1))
                recording.origin = "the sensor is fixed"
            elif source is None and recording.sensor and stamps is not None:
                _take_tf(recording, stamps)
        except InputError as error:
            recording.fault = str(error)


def _list_messages(bag: Recording) -> None:
    assert bag.sources is not None
    try:
        for number, message in enumerate(bags.read_messages(bag.files()[0], bag.sources.topic)):
            bag.frames.append(message_name(bag.name, number, message.header))
            bag.sensor = message.header.frame_id
    except InputError:  # it is reported when the bag's turn comes
        bag.sensor = ""


def _rows_of(recordings: Sequence[Recording], file: PoseFile | None) -> Iterator[slice | None]:
    """Each one's share of the file, if that has a row for every frame."""
    fits = file is not None and len(file.poses) == sum(len(each.frames) for each in recordings)
    start = 0
    for recording in recordings:
        yield slice(start, start := start + len(recording.frames)) if fits else None


def _take_poses(
    recording: Recording, file: PoseFile, rows: slice | None, stamps: np.ndarray | None, path: Path
) -> None:
    recording.origin = f"poses from {path.name}"
    if recording.sources is not None:
        recording.sources.unused.discard(path)
    if file.timed is not None and stamps is not None:
        poses, known = file.timed.at(stamps)
        if known.mean() > 0.5:
            recording.poses, recording.known = poses, known
            return
        if rows is None:
            raise InputError(
                f"{path} has poses from {file.timed.times[0]:.2f} to {file.timed.times[-1]:.2f} s,"
                f" which cover {known.sum()} of the {len(known)} frames from {stamps[0]:.2f} to"
                f" {stamps[-1]:.2f} s."
            )
    if rows is None:
        whose = f" of {recording.name}" if recording.name else ""
        raise InputError(
            f"{path} has {len(file.poses):,} poses, and there are {len(recording.frames):,}"
            f" frames{whose}. It needs one for each frame of each recording, in their order; or"
            " else times, which the frames' names have too."
        )
    recording.poses = file.poses[rows]


def _take_tf(bag: Recording, stamps: np.ndarray) -> None:
    found = read_bag_poses(bag.files()[0], bag.sensor, stamps)
    if found is not None and found[1].mean() > 0.5:
        bag.poses, bag.known, world = found
        bag.origin = f"poses from the bag, in its frame {world}"


def _set_times(
    recording: Recording, stamps: np.ndarray | None, stated: np.ndarray | None, rate: float | None
) -> None:
    frames = recording.frames
    if rate is not None:
        times, clock = frame_times.counted_times(frames, rate), f"{rate:g} Hz"
    elif stamps is not None:
        times, clock = stamps, f"times from the {'messages' if recording.sensor else 'names'}"
    elif stated is not None:
        times, clock = stated, "times from the poses"
    elif (beside := _times_beside(recording)) is not None:
        times, clock = beside
    else:
        times = frame_times.counted_times(frames, _USUAL_RATE)
        clock = f"no times, so {_USUAL_RATE} Hz is assumed (rate= sets it)"
    frame_times.require_rising(frames, times)
    recording.times, recording.clock = times, clock


def _times_beside(recording: Recording) -> tuple[np.ndarray, str] | None:
    """From a file in the clouds' folder or the one above. Frame 7 is on its eighth line."""
    folders = [folder for file in recording.files()[:1] for folder in file.parents[:2]]
    for path in (folder / name for folder in folders for name in frame_times.TIME_FILES):
        if not path.is_file():
            continue
        times, stems = (
            frame_times.read_times(path),
            [n.rpartition("/")[2] for n in recording.frames],
        )
        if len(times) != len(stems):
            if not all(stem.isdecimal() and int(stem) < len(times) for stem in stems):
                continue
            times = times[[int(stem) for stem in stems]]
        assert recording.sources is not None
        recording.sources.unused.discard(path)
        return times, f"times from {path.name}"
    return None
