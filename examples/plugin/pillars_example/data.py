"""A dataset and an augmentation."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pillars import Frame, Objects
from pillars.datamodules.augmentation import Augmentation, Moment
from pillars.reader import Reader, Split
from pillars.structures import label_names


class NpzReader(Reader):
    """ROOT/SPLIT/*.npz, each with `points` (N, 4), `boxes` (M, 7) and `names` (M,)."""

    def __init__(self, split: Split, root: str) -> None:
        super().__init__(split)
        self.paths = sorted(Path(root, str(split.name)).glob("*.npz"))
        self.ids = [path.stem for path in self.paths]

    def points(self, index: int) -> np.ndarray:
        with np.load(self.paths[index]) as arrays:
            return arrays["points"].astype(np.float32)

    def objects(self, index: int) -> Objects:
        with np.load(self.paths[index]) as arrays:
            labels = label_names(arrays["names"], self.split.task.class_names)
            return Objects.of(arrays["boxes"], labels)

    def files(self) -> list[Path]:
        return self.paths


@dataclass
class DropPoints(Augmentation):
    share: float = 0.1

    def __call__(self, frame: Frame, moment: Moment) -> Frame:
        kept = moment.random.random(len(frame.points)) >= self.share
        return replace(frame, points=frame.points[kept])
