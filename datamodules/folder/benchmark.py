"""A folder's results: limited to the labelled region, and saved in the files' own coordinates."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pillars.geometry.kernels import footprint_ious
from pillars.io.results import LidarBenchmark
from pillars.structures import Detections

from .region import within


class FolderBenchmark(LidarBenchmark):
    """Outside the labelled region, a detection is no false positive."""

    def notes(self) -> list[str]:
        if (region := self.reader.region) is None:
            return []
        (x0, y0), (x1, y1) = region.min(0), region.max(0)
        boxes = (self.reader.objects(index).boxes for index in range(len(self.reader)))
        outside = sum(int((~within(each, region)).sum()) for each in boxes)
        labels = f"{outside:,} labels and all" if outside else "The"
        return [
            f"The scores cover dataset.region, which spans x from {x0:g} to {x1:g} m and y from"
            f" {y0:g} to {y1:g} m. {labels} detections outside it are not counted."
            " dataset.region=[] scores everywhere."
        ]

    def result(self, index: int, found: Detections) -> Detections:
        if (region := self.reader.region) is None or not self.reader.labelled:
            return found
        labelled = self.truth(index).boxes
        touches, counts = footprint_ious(found.boxes, labelled) > 0, within(labelled, region)
        inside = within(found.boxes, region) & ~touches[:, ~counts].any(1)
        return found.take(inside | touches[:, counts].any(1))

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

    def _by_index(self, results: Mapping[str, Any], path: Path) -> dict[int, Any]:
        """`predict` names a cloud from its own input, which may be above or below the root."""
        found = self.reader.folder.layout.index.find_all(results)
        named = {frames[0]: results[name] for name, frames in found.items() if len(frames) == 1}
        return super()._by_index({**named, **results}, path)
