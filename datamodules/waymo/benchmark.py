"""Waymo results: an `Objects` file, and the leaderboard's archive."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pillars.console import say
from pillars.errors import InputError
from pillars.geometry import points_in_boxes
from pillars.io.results import Benchmark
from pillars.io.waymo import objects
from pillars.io.waymo.objects import FrameKey, WaymoBoxes
from pillars.metrics.evaluation import require_whole_submission
from pillars.structures import Detections

_FILE_NAME = "results.bin"


class WaymoBenchmark(Benchmark):
    def __init__(self, reader: Any) -> None:
        super().__init__(reader)
        if "account_name" in reader.submission:
            require_whole_submission(reader, len(reader))
            if reader.subset or "unique_method_name" not in reader.submission:
                raise InputError(
                    "A submission needs every segment of its split, and"
                    " dataset.submission.unique_method_name."
                )

    def truth(self, index: int) -> WaymoBoxes:
        segment, frame = self.reader.locate(index)
        rows = segment.labels(frame)
        return WaymoBoxes.of(
            rows["box"], rows["type"], points=rows["points"], difficulty=rows["difficulty"]
        )

    def result(self, index: int, found: Detections) -> WaymoBoxes:
        found = found.for_classes(objects.CLASSES)
        segment, frame = self.reader.locate(index)
        unlabelled: Any = False
        if len(found) and segment.index()["frames"]["may_have_zones"][frame]:
            scan = segment.scan(frame)
            unlabelled = points_in_boxes(scan.points[scan.unlabelled], found.boxes).any(1)
        return WaymoBoxes.of(
            found.boxes, found.labels + 1, scores=found.scores, unlabelled=unlabelled
        )

    def detections(self, index: int, result: WaymoBoxes) -> Detections:
        result = result.take((result.types > 0) & (result.types <= len(objects.CLASSES)))
        return Detections(result.boxes, result.scores, result.types - 1, objects.CLASSES)

    def write(self, results: Mapping[int, WaymoBoxes], folder: Path) -> Path:
        reader, frames = self.reader, self._by_key(results)
        objects.write_objects(folder / _FILE_NAME, frames)
        if "account_name" in reader.submission:
            require_whole_submission(reader, len(results))
            past_frames = reader.split.task.points.sweeps - 1
            archive = folder / "submission.tar.gz"
            objects.write_submission(
                archive, frames, reader.submission, past_frames, reader.sensors.lidars == (1,)
            )
            say(f"The leaderboard's archive is {archive}")
        elif not reader.labelled:
            say("For the leaderboard's archive, add dataset.submission.account_name=YOUR_EMAIL")
        return folder / _FILE_NAME

    def read(self, path: Path) -> dict[int, WaymoBoxes]:
        frames = objects.read_objects(path / _FILE_NAME if path.is_dir() else path)
        keys = list(map(self.reader.key, range(len(self.reader))))
        # The format cannot tell a frame with no detections from a missing one, but a whole
        # segment without any is missing.
        segments = {context for context, _ in keys}
        if frames and (missing := sorted(segments - {context for context, _ in frames})):
            raise InputError(
                f"{path} has nothing for {len(missing)} of the split's {len(segments)} segments,"
                f" such as {missing[0]}. Choose the segments with split=."
            )
        return {index: frames.get(key, WaymoBoxes.of()) for index, key in enumerate(keys)}

    def kit_arguments(self, results: Mapping[int, WaymoBoxes], scratch: Path) -> list[str | Path]:
        labels, detections = scratch / "labels.bin", scratch / _FILE_NAME
        objects.write_objects(labels, self._by_key({index: self.truth(index) for index in results}))
        objects.write_objects(detections, self._by_key(results))
        return [labels, detections]

    def _by_key(self, frames: Mapping[int, WaymoBoxes]) -> dict[FrameKey, WaymoBoxes]:
        return {self.reader.key(index): boxes for index, boxes in frames.items()}
