"""A folder's results: limited to the labelled region, and saved in the files' own coordinates."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from pillars.geometry.kernels import footprint_ious
from pillars.io.results import LidarBenchmark
from pillars.structures import Detections

from .region import within


class FolderBenchmark(LidarBenchmark):
    """Outside the labelled region, a detection is no false positive."""

    def result(self, index: int, found: Detections) -> Detections:
        if (region := self.reader.region) is None or not self.reader.labelled:
            return found
        on_label = footprint_ious(found.boxes, self.truth(index).boxes).any(1)
        return found.take(within(found.boxes, region) | on_label)

    def write(self, results: Mapping[int, Detections], folder: Path) -> Path:
        files, ids = self.reader.folder, self.reader.ids
        moved = {index: files.to_file(ids[index], found) for index, found in results.items()}
        return super().write(moved, folder)

    def read(self, path: Path) -> dict[int, Detections]:
        results = super().read(path)
        for index, found in results.items():
            boxes = self.reader.folder.from_file(self.reader.ids[index], found.boxes)
            results[index] = self.result(index, replace(found, boxes=boxes))
        return results
