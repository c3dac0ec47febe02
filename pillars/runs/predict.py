"""Boxes as JSON, pictures and labels, for point files, folders and bags."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from pillars.console import report_capped_points, say, track
from pillars.cpu.allocator import keep_freed_memory
from pillars.cpu.jit import without_compiling
from pillars.errors import InputError, raise_failures, require_choice
from pillars.inference import Detector
from pillars.inference.calibration import CLOUDS
from pillars.io import prelabels
from pillars.runs.clouds import CloudSettings
from pillars.runs.driving import Drive
from pillars.runs.feeding import Feed, Input
from pillars.runs.folders import new_folder
from pillars.runs.outputs import Outputs
from pillars.runs.recordings import place_in_time, recordings_in
from pillars.structures import Detections
from pillars.training.signals import StopRequest
from pillars.viz.gallery import Gallery


@dataclass
class PredictSettings(CloudSettings):
    """conf/predict.yaml explains each."""

    output: str | None
    device: str
    precision: str
    compile: bool
    flip: bool
    pictures: bool
    rerun: bool
    prelabel: str | None
    poses: str | None
    rate: float | None
    sweeps: int | None

    def __post_init__(self) -> None:
        if self.prelabel is not None:
            self.prelabel = self.prelabel.lower()
            require_choice("prelabel", self.prelabel, prelabels.FOLDERS)

    def open(self) -> tuple[Detector, Feed]:
        keep_freed_memory()
        network = self.network()
        if self.sweeps is not None:
            points = replace(network.task.points, sweeps=self.sweeps)
            if points.fields != network.task.points.fields:
                raise InputError("The checkpoint takes single sweeps, so sweeps must be 1.")
            network.task = replace(network.task, points=points)
        feed = self.feed(network.task, optional=[] if self.prelabel is None else ["intensity"])
        first = feed.first(CLOUDS if self.precision == "int8" else 0)
        detector = Detector(
            network,
            self.device,
            self.precision,
            self.flip,
            compile=self.compile,
            calibration=[item.points for item in first] or None,
            adapt=self.adapt,
            fit=self.stated(),
        )
        return detector, feed


def predict(settings: PredictSettings) -> None:
    """Write the boxes of each cloud, with its pictures and pre-labels."""
    detector, feed = settings.open()
    inputs = _with_sweeps(settings, feed) if detector.task.points.sweeps > 1 else feed
    items = track(inputs, "Predicting", len(feed.sources))
    least = detector.network.head.prelabel_threshold if settings.score_threshold is None else 0
    with new_folder(settings.output, "predict") as folder, StopRequest() as stop:
        gallery = Gallery(folder, detector.task, settings.pictures, settings.rerun)
        with Outputs(folder, detector.class_names, gallery, settings.prelabel, least) as outputs:
            for item in stop.until_signal(items):
                found = _detect(detector, item, is_alone=len(feed.sources) == 1)
                outputs.add_boxes(item.name, found, item.units)
                outputs.add_cloud(item.name, found, item)
        if outputs.clouds:
            feed.fits.save(folder)
            feed.report()
            report_capped_points(detector.network.encoder)
    stop.raise_if_signalled("Stopped. The boxes so far are saved.")
    outputs.raise_failure()
    raise_failures(feed.failures)


def _detect(detector: Detector, item: Input, is_alone: bool) -> Detections:
    """For a single scan, the dense network takes less time than compiling the kernels would."""
    work = partial(detector, item.points, item.fit)
    is_small = is_alone and not item.fit.windows and detector.precision == "fp32"
    return without_compiling(work) if is_small and not detector.compiled else work()


def _with_sweeps(settings: PredictSettings, feed: Feed) -> Iterator[Input]:
    recordings = recordings_in(feed.sources)
    place_in_time(recordings, settings.poses, settings.rate)
    feed.report_unused()
    for recording in recordings:
        assert recording.sources is not None
        if recording.fault:
            say(f"Note: no sweeps are merged. {recording.fault}")
            yield from feed.of_recording(recording.name, recording.sources)
            continue
        try:
            drive = Drive(recording, feed, needs_order=False)
            yield from (moment.item for moment in drive if moment.item is not None)
        except InputError as error:
            feed.skip(str(error))
