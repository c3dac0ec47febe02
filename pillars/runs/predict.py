"""Boxes as JSON, pictures and labels, for point files, folders and bags."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np

from pillars.console import report_capped_points, say, track
from pillars.cpu.allocator import keep_freed_memory
from pillars.errors import InputError, RunStopped, require_choice
from pillars.inference import Detector
from pillars.inference.calibration import CLOUDS
from pillars.io import prelabels
from pillars.io.boxes_json import FILE_NAME, write_boxes
from pillars.runs.clouds import CloudSettings
from pillars.runs.feeding import Input
from pillars.runs.folders import new_folder
from pillars.structures import Detections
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


def predict(settings: PredictSettings) -> None:
    """Write the boxes of each cloud, with its pictures and pre-labels."""
    if settings.prelabel is not None:
        settings.prelabel = settings.prelabel.lower()
        require_choice("prelabel", settings.prelabel, prelabels.FOLDERS)
    keep_freed_memory()
    network, counts = settings.network(), Counter[str]()
    feed = settings.feed(network.task, optional=[] if settings.prelabel is None else ["intensity"])
    items = iter(feed)
    first = list(islice(items, CLOUDS if settings.precision == "int8" else 0))
    detector = Detector(
        network,
        settings.device,
        settings.precision,
        settings.flip,
        compile=settings.compile,
        calibration=[item.points for item in first] or None,
        adapt=settings.adapt,
        fit=settings.stated(),
    )
    with new_folder(settings.output, "predict") as folder:
        inputs = track(chain(first, items), "Predicting", len(feed.sources))
        write_boxes(folder / FILE_NAME, _results(settings, detector, inputs, folder, counts))
        if counts["clouds"]:
            say(f"{counts['boxes']} boxes in {counts['clouds']} cloud(s): {folder / FILE_NAME}")
            if settings.prelabel is not None:
                root = folder / settings.prelabel
                prelabels.write_class_list(settings.prelabel, root, detector.class_names)
                say(f"Frames and labels to correct: {root}")
            feed.fits.save(folder)
            feed.report()
            report_capped_points(network.encoder)
    if counts["interrupted"]:
        raise RunStopped("Stopped. The boxes so far are saved.", 130)
    if failures := feed.failures:
        more = f" ({len(failures) - 1} more failed)" if len(failures) > 1 else ""
        raise InputError(failures[0] + more)


def _results(
    settings: PredictSettings,
    detector: Detector,
    items: Iterable[Input],
    folder: Path,
    counts: Counter[str],
) -> Iterator[tuple[str, Detections]]:
    """Each cloud's boxes in its file's coordinates. Its other outputs are written on the way."""
    least = detector.network.head.prelabel_threshold if settings.score_threshold is None else 0
    with Gallery(folder, detector.task, settings.pictures, settings.rerun) as gallery:
        try:
            for item in items:
                found, cloud = detector(item.points, item.fit), item.cloud
                origin = cloud.origin if item.fit.units == 1 else np.zeros(3)
                gallery.add(item.name, cloud.points, found, item.fit, item.path)
                if (tool := settings.prelabel) is not None:
                    sure = found.take(found.scores >= least)
                    prelabels.write_prelabels(tool, folder / tool, item.name, cloud, sure, origin)
                counts.update(clouds=1, boxes=len(found))
                yield item.name, found
        except KeyboardInterrupt:
            counts.update(interrupted=1)
