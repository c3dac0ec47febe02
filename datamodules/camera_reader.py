"""The base of the readers that can paint their points."""

import warnings
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from pillars.console import track
from pillars.geometry.camera import Camera
from pillars.reader import Reader, Split
from pillars.sensor.profile import evenly
from pillars.task import PAINT_PREFIX

from .cache import cached, digest, stamp
from .painting import ScoreSource, painted_classes

_FRAMES_PER_SHARD = 200  # what an interrupted run of the segmenter loses
_PROBES = 4


class CameraReader(Reader):
    """Fills the task's `paint_` fields, unless the point files hold them already.

    A subclass reads the rest in `scan`, and ends `prepare_points` with `prepare_painting`.
    """

    root: Path

    def __init__(self, split: Split, painting: ScoreSource | None) -> None:
        super().__init__(split)
        self.source = painting or ScoreSource()
        form = split.task.points
        self._painted = [
            f for f in form.fields if f.startswith(PAINT_PREFIX) and f not in form.columns
        ]
        self._score_files: list[str] = []
        self._shards: list[Path] = []

    @abstractmethod
    def scan(self, index: int) -> np.ndarray:
        """A new array like that of `points`, with any values in the painted fields."""

    @abstractmethod
    def scan_files(self) -> Iterable[Path | str]:
        """`files`, but for those of painting."""

    @abstractmethod
    def cameras(self, index: int) -> list[Camera]: ...

    def points(self, index: int) -> np.ndarray:
        points = self.scan(index)
        if self._painted:
            columns = list(map(self.split.task.points.fields.index, self._painted))
            points[:, columns] = self._kept(index) if self._shards else self._scores(index, points)
        return points

    def files(self) -> Iterable[Path | str]:
        return chain(self.scan_files(), self._score_files)

    def prepare_painting(self) -> None:
        """Checks the maps, or runs the segmenter once and keeps each point's scores."""
        if not self._painted and self.source != ScoreSource():
            warnings.warn(
                f"dataset.painting is unused, since the model has no {PAINT_PREFIX} field."
                " To train a painted one, add painting=kitti or painting=nuscenes.",
                stacklevel=1,
            )
        if self._shards or not (self._painted and len(self)):
            return
        cameras = chain.from_iterable(map(self.cameras, range(len(self))))
        self._score_files = [str(self.source.file(self.root, camera)) for camera in cameras]
        # A segmenter's name stays when its weights change, so its answers are part of the key.
        probes = evenly(range(len(self)), _PROBES)
        scores = np.concatenate([self._scores(index, self.scan(index)) for index in probes])
        answers = (scores.sum(0, float) / max(len(scores), 1)).round(5).tolist()
        if self.source.segmenter is None:
            return
        split = self.split
        key = digest(split.settings, vars(split.task.points), stamp(self.files()), answers)
        starts = range(0, len(self), _FRAMES_PER_SHARD)
        self._shards = [
            cached(split.cache / "painted" / key / str(start), partial(self._segment, start)).folder
            for start in track(starts, "Segmenting images", len(starts))
        ]
        self._score_files.append(str(self._shards[0] / "mark"))  # outdates the object database
        self.source = ScoreSource()  # loader workers need no copy of the network

    def _field_columns(self, stored: Sequence[str]) -> list[int]:
        columns = super()._field_columns([*stored, *self._painted])
        return [column if column < len(stored) else 0 for column in columns]

    def _scores(self, index: int, points: np.ndarray) -> np.ndarray:
        classes = painted_classes(self._painted)
        return self.source.scores(points, self.root, self.cameras(index), classes)

    def _segment(self, start: int, folder: Path) -> None:
        (folder / "mark").touch()
        for index in range(start, min(start + _FRAMES_PER_SHARD, len(self))):
            levels = (255 * self._scores(index, self.scan(index)).clip(0, 1)).round()
            np.savez_compressed(folder / f"{index}.npz", scores=levels.astype(np.uint8))

    def _kept(self, index: int) -> np.ndarray:
        with np.load(self._shards[index // _FRAMES_PER_SHARD] / f"{index}.npz") as kept:
            return kept["scores"] / np.float32(255)
