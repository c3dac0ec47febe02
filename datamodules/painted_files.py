"""Painting for `pillars predict`: a point file's cameras follow from where it lies."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pillars.errors import InputError
from pillars.geometry.camera import Camera
from pillars.io.files import cache_folder
from pillars.task import PAINT_PREFIX

from .painting import ScoreSource, painted_classes


class FilePainter:
    """Turns a file's `stored_fields` into the model's `fields`. `columns` are those that the
    files are known to hold, and the other settings are `ScoreSource`'s."""

    def __init__(
        self,
        fields: Sequence[str],
        columns: Sequence[str],
        maps: str | None = None,
        segmenter: str | Callable[[np.ndarray], Any] | None = None,
        classes: Sequence[str] | None = None,
        cache: str | None = None,
    ) -> None:
        self.source = ScoreSource(maps, segmenter, classes)
        self.painted = [
            name for name in fields if name.startswith(PAINT_PREFIX) and name not in columns
        ]
        self.stored_fields = [name for name in fields if name not in self.painted]
        self.order = list(map([*self.stored_fields, *self.painted].index, fields))
        self.cache = cache_folder(cache)
        self._indexes: dict[Path, list[Any]] = {}

    def __call__(self, points: np.ndarray, path: Path) -> np.ndarray:
        if not self.painted:
            return points
        from .kitti.reader import kitti_camera  # the readers load their metrics, which is slow

        path = Path(path).absolute()
        root = path.parent.parent.parent
        if (path.parent.parent / "calib" / f"{path.stem}.txt").is_file():
            cameras = [kitti_camera(path.parent.parent, path.stem)]
            # KITTI's models have seen no point outside the image.
            points = points[cameras[0].sees(points)]
        elif not (cameras := self._nuscenes_cameras(root, path.name)):
            raise InputError(
                f"This model takes painted points, and {path} has no camera. It must lie in a KITTI"
                " folder with its calib, or be a keyframe of a nuScenes folder with its tables. If"
                f" it holds {', '.join(self.painted)} already, list all its fields in columns=."
            )
        scores = self.source.scores(points, root, cameras, painted_classes(self.painted))
        return np.column_stack([points, scores])[:, self.order]

    def _nuscenes_cameras(self, root: Path, name: str) -> list[Camera]:
        from .nuscenes.cameras import CameraIndex

        if root not in self._indexes:
            tables = sorted(root.glob("v1.0-*/sample_data.json"))
            self._indexes[root] = [CameraIndex(file.parent, self.cache) for file in tables]
        return next(filter(None, (index[name] for index in self._indexes[root])), [])
