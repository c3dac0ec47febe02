"""KITTI results: a text file per frame, in the camera's frame."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from pillars.errors import InputError
from pillars.io.files import write_zip
from pillars.io.kitti import KittiObjects
from pillars.io.results import Benchmark
from pillars.structures import Detections


class KittiBenchmark(Benchmark):
    def truth(self, index: int) -> KittiObjects:
        return self.reader.labels(index)

    def result(self, index: int, found: Detections) -> KittiObjects:
        calibration = self.reader.calibration(index)
        rows = calibration.camera_objects(found.boxes, found.names, found.scores.astype(float))
        rows = rows.take(rows.truncation < 1)  # nothing is labelled outside the image
        return replace(rows, truncation=np.full(len(rows), -1.0))

    def detections(self, index: int, result: KittiObjects) -> Detections:
        names, labels = np.unique(result.names, return_inverse=True)
        boxes = self.reader.calibration(index).lidar_boxes(result)
        return Detections(boxes, result.scores, labels, tuple(names.tolist()))

    def write(self, results: Mapping[int, KittiObjects], folder: Path) -> Path:
        texts = {f"{self.reader.ids[i]}.txt": rows.text(scored=True) for i, rows in results.items()}
        (folder / "results").mkdir(parents=True, exist_ok=True)
        for name, text in texts.items():
            (folder / "results" / name).write_bytes(text.encode())
        if not self.reader.labelled:
            write_zip(folder / "submission.zip", {n: text.encode() for n, text in texts.items()})
        return folder / "results"

    def read(self, path: Path) -> dict[int, KittiObjects]:
        if not path.is_dir():
            raise InputError(f"results={path} must be a folder with a KITTI text file per frame.")
        # Also takes an evaluation's own folder, and the official evaluator's layout.
        path = next((path / name for name in ("results", "data") if (path / name).is_dir()), path)
        files = {
            file.stem: file for file in sorted(path.iterdir()) if file.suffix.lower() == ".txt"
        }
        return {
            i: KittiObjects.read(file, scored=True)
            for i, file in self._by_index(files, path).items()
        }
