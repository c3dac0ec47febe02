"""Boxes as JSON, pictures and labels, for point files, folders and bags."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

from pillars.console import report_capped_points, track
from pillars.cpu.allocator import keep_freed_memory
from pillars.errors import require_choice
from pillars.inference import Detector
from pillars.inference.calibration import CLOUDS
from pillars.io import prelabels
from pillars.runs.clouds import CloudSettings
from pillars.runs.feeding import Feed, Input
from pillars.runs.folders import new_folder
from pillars.runs.outputs import Outputs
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

    def __post_init__(self) -> None:
        if self.prelabel is not None:
            self.prelabel = self.prelabel.lower()
            require_choice("prelabel", self.prelabel, prelabels.FOLDERS)

    def open(self) -> tuple[Detector, Feed, Iterator[Input]]:
        """The detector, and its inputs behind a progress bar."""
        keep_freed_memory()
        network = self.network()
        feed = self.feed(network.task, optional=[] if self.prelabel is None else ["intensity"])
        items = iter(feed)
        first = list(islice(items, CLOUDS if self.precision == "int8" else 0))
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
        return detector, feed, track(chain(first, items), "Predicting", len(feed.sources))


def predict(settings: PredictSettings) -> None:
    """Write the boxes of each cloud, with its pictures and pre-labels."""
    detector, feed, items = settings.open()
    least = detector.network.head.prelabel_threshold if settings.score_threshold is None else 0
    with new_folder(settings.output, "predict") as folder, StopRequest() as stop:
        gallery = Gallery(folder, detector.task, settings.pictures, settings.rerun)
        with Outputs(folder, detector.class_names, gallery, settings.prelabel, least) as outputs:
            for item in stop.until_signal(items):
                outputs.add(item.name, detector(item.points, item.fit), item)
        if outputs.clouds:
            feed.fits.save(folder)
            feed.report()
            report_capped_points(detector.network.encoder)
    stop.raise_if_signalled("Stopped. The boxes so far are saved.")
    outputs.raise_failure()
    feed.raise_failures()
