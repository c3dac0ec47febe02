"""Tracks with ids and speeds, from a checkpoint and clouds or from saved boxes."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pillars.console import report_capped_points, say
from pillars.console import track as progress
from pillars.errors import InputError, raise_failures, require_choice, some_of
from pillars.grid import Grid
from pillars.inference import Detector
from pillars.io import boxes_json, trajectories
from pillars.runs.driving import Drive, Moment
from pillars.runs.feeding import Feed
from pillars.runs.folders import new_folder
from pillars.runs.outputs import Outputs
from pillars.runs.predict import PredictSettings
from pillars.runs.recordings import Recording, place_in_time, recordings_in, recordings_named
from pillars.runs.track_outputs import TrackOutputs, area_around
from pillars.structures import Detections
from pillars.task import ObjectClass, PointFormat, Task
from pillars.tracking import Tracker, track_offline
from pillars.tracking.tracker import require_boxes, require_threshold
from pillars.training.signals import StopRequest
from pillars.viz.gallery import Gallery

# Saved boxes come with no model, and their clouds are only registered and drawn.
_ALL_ROUND = Task(
    Grid([-64, -64, -4, 64, 64, 4], 0.5),
    [ObjectClass("object", (4, 2, 1.5), -1.0)],
    PointFormat(fields=("x", "y", "z")),
)

Seen = tuple[Moment, Detections, np.ndarray]
"""A frame, its boxes in metres, and the (3,) metres in its file's units."""


@dataclass
class TrackSettings(PredictSettings):
    """conf/track.yaml explains each."""

    score_threshold: float
    results: str | None
    recording: str | None
    offline: bool
    video: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        require_threshold(self.score_threshold)
        if (self.checkpoint is None) == (self.results is None):
            raise InputError(
                "`pillars track` needs either checkpoint= and input=, or results=boxes.json."
            )
        if self.input is None and (
            self.prelabel or self.pictures or self.rerun or self.poses == "scans"
        ):
            raise InputError("Pre-labels, pictures, rerun and poses=scans need the clouds: input=.")

    def least_score(self) -> None:
        """The tracker needs all the boxes that the checkpoint gives."""

    def saved_boxes(self) -> dict[str, Detections]:
        """All with one list of classes."""
        path = Path(str(self.results))
        frames = boxes_json.read_boxes(path / boxes_json.FILE_NAME if path.is_dir() else path)
        if not frames:
            raise InputError(f"results={path} has no frames.")
        names = {name.lower(): name for found in frames.values() for name in found.class_names}
        return {name: found.for_classes(sorted(names.values())) for name, found in frames.items()}

    def recordings(self) -> list[Recording]:
        """Their names alone."""
        if self.input is None:
            return recordings_named(list(self.saved_boxes()))
        return recordings_in(self.feed(_ALL_ROUND).sources)


def track(settings: TrackSettings) -> None:
    """Write each recording's tracks as boxes, a table and a video."""
    run = _Run(settings)
    with new_folder(settings.output, "track") as folder, run.stop:
        gallery = Gallery(folder, run.task, settings.pictures, settings.rerun)
        with Outputs(folder, run.class_names, gallery, settings.prelabel) as outputs:
            tracks = 0
            for recording in run.stop.until_signal(run.recordings):
                tracks = run.follow(recording, outputs, tracks)
        if outputs.clouds:
            say(f"{tracks:,} tracks: {folder / trajectories.FILE_NAME}")
            run.report(folder)
    run.stop.raise_if_signalled("Stopped. The tracks so far are saved.")
    outputs.raise_failure()
    raise_failures(run.failures)


class _Run:
    def __init__(self, settings: TrackSettings) -> None:
        self.settings, self.stop = settings, StopRequest()
        self.detector: Detector | None = None
        self.feed: Feed | None = None
        self.saved: dict[str, Detections] = {}
        if settings.results is None:
            self.detector, self.feed = settings.open()
            self.task, self.class_names = self.detector.task, self.detector.class_names
        else:
            self.saved = settings.saved_boxes()
            self.task, self.class_names = _ALL_ROUND, next(iter(self.saved.values())).class_names
            if settings.input is not None:
                self.feed = settings.feed(_ALL_ROUND, optional=["intensity"])
        self.failures = [] if self.feed is None else self.feed.failures
        self.recordings = self._recordings()

    def follow(self, recording: Recording, outputs: Outputs, first_id: int) -> int:
        """-> the last id that is now in use."""
        area = None
        if self.feed is None:
            frames = [self.saved[name] for name in recording.frames]
            area = area_around(frames, self.settings.stated().units or 1)
        own = TrackOutputs(outputs, recording.name, first_id, self.settings.video, area)
        with closing(own):
            (self._offline if self.settings.offline else self._online)(recording, own)
        return own.last_id

    def report(self, folder: Path) -> None:
        if self.feed is not None:
            self.feed.report()
        if self.feed is not None and self.detector is not None:
            self.feed.fits.save(folder)
            report_capped_points(self.detector.network.encoder)

    def _recordings(self) -> list[Recording]:
        settings, feed = self.settings, self.feed
        found = recordings_named(list(self.saved)) if feed is None else recordings_in(feed.sources)
        if settings.recording is not None:
            require_choice("recording", settings.recording, [each.name or "." for each in found])
        chosen = [each for each in found if settings.recording in (None, each.name or ".")]
        # The rows of a file of poses are counted over all the recordings.
        planned = chosen if settings.poses is None else found
        place_in_time(planned, settings.poses, settings.rate)
        if feed is not None:
            feed.report_unused()
            if self.saved:
                _require_same_frames(settings, chosen, self.saved)
        return chosen

    def _online(self, recording: Recording, outputs: TrackOutputs) -> None:
        tracker = Tracker(self.settings.score_threshold)
        for moment, found, units in self._seen(recording):
            tracks = outputs.add_tracks(moment, tracker(found, moment.pose, moment.time), units)
            outputs.add_views(moment, tracks)

    def _offline(self, recording: Recording, outputs: TrackOutputs) -> None:
        """The clouds are not kept, but read again if they are to be shown."""
        settings, seen = self.settings, []
        for moment, found, units in self._seen(recording):
            seen.append((replace(moment, item=None), found, units))
            if self.detector is not None:  # they outlive even a kill, for results=
                path = outputs.folder / "detections.json"
                boxes_json.append_boxes(path, moment.name, found.scaled(1 / units))
        frames = ((found, moment.pose, moment.time) for moment, found, _ in seen)
        tracked = {
            moment.name: (moment, outputs.add_tracks(moment, tracks, units))
            for (moment, _, units), tracks in zip(
                seen, track_offline(frames, settings.score_threshold), strict=True
            )
        }
        if not (settings.video or settings.prelabel or settings.pictures or settings.rerun):
            return
        shown: Iterable[Moment] = [moment for moment, _ in tracked.values()]
        if self.feed is not None and recording.sources is not None:
            items = self.feed.of_recording(recording.name, recording.sources, tracked, quiet=True)
            shown = (replace(tracked[item.name][0], item=item) for item in items)
        for moment in progress(self.stop.until_signal(shown), "Drawing", len(tracked)):
            outputs.add_views(moment, tracked[moment.name][1])

    def _seen(self, recording: Recording) -> Iterator[Seen]:
        """A fault ends this recording, and the others go on."""
        moments = self.stop.until_signal(Drive(recording, self.feed, needs_order=True))
        try:
            if recording.fault:
                raise InputError(recording.fault)
            for moment in progress(moments, "Tracking", len(recording.frames)):
                yield moment, *self._boxes(moment)
        except InputError as error:
            self.failures.append(str(error))
            if len(self.recordings) > 1:
                say(f"Skipped: {error}")

    def _boxes(self, moment: Moment) -> tuple[Detections, np.ndarray]:
        item = moment.item
        unit = np.full(3, (self.settings.stated() if item is None else item.fit).units or 1.0)
        units = unit if item is None else unit * item.units
        if self.detector is not None and item is not None:
            return self.detector(item.points, item.fit).scaled(unit), units
        require_boxes(found := self.saved[moment.name], f"{self.settings.results}, {moment.name}")
        return found.scaled(units), units


def _require_same_frames(
    settings: TrackSettings, recordings: list[Recording], saved: dict[str, Detections]
) -> None:
    clouds = [name for recording in recordings for name in recording.frames]
    if lacking := [name for name in clouds if name not in saved]:
        raise InputError(
            f"{settings.results} lacks {len(lacking):,} of the {len(clouds):,} clouds of input=:"
            f" {some_of(lacking)}. Its own frames are {some_of(list(saved))}."
        )
    if settings.recording is None and (spare := sorted(saved.keys() - set(clouds))):
        say(
            f"Note: {len(spare):,} saved frame(s) have no cloud, and are not used: {some_of(spare)}"
        )
