"""A reader's frames, for drawing on a page."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from pillars.errors import InputError
from pillars.geometry.camera import Camera
from pillars.io.cameras import cameras_beside
from pillars.reader import Reader
from pillars.viz.gallery import skipping_bad_cameras
from pillars.viz.layers import Layer
from pillars.viz.page import Html, figure, picture
from pillars.viz.recording import Recording
from pillars.viz.views import birds_eye, camera_view


@dataclass(frozen=True)
class FrameView:
    reader: Reader
    has_points: bool
    recording: Recording | None = None  # takes every frame that is drawn

    @classmethod
    def of(cls, reader: Reader, prepared: bool, recording: Recording | None = None) -> Self:
        """Saved results are scored without points. They are read if they are there and cheap."""
        if prepared or reader.heavy_points:
            return cls(reader, prepared, recording)
        trial = copy.copy(reader)  # preparing may drop frames, and so renumber the others
        try:
            trial.prepare_points()
        except (InputError, OSError):
            return cls(reader, False, recording)
        whole = len(trial) == len(reader)
        return cls(trial if whole else reader, whole, recording)

    def points(self, index: int) -> np.ndarray | None:
        try:
            return self.reader.points(index) if self.has_points else None
        except (InputError, OSError):
            return None

    def figure(
        self, index: int, caption: str, layers: Sequence[Layer], points: np.ndarray | None = None
    ) -> Html:
        """From above, and through a camera. Other `points` replace the frame's, and its photo."""
        name, as_stored = self.reader.ids[index], points is None
        points = self.points(index) if as_stored else points
        title = name + " (its points were not read)" * (points is None)
        points = np.zeros((0, 3), np.float32) if points is None else points
        if self.recording is not None:
            self.recording.add(f"{name}: {caption}", points, layers)
        images = [birds_eye(points, layers, self.reader.split.task.grid, title)]
        with skipping_bad_cameras():
            if len(points) and (cameras := self._cameras(index)):
                centres = np.concatenate([layer.boxes for layer in layers])
                camera = max(cameras, key=lambda c: c.sees(centres).sum())
                camera = camera if as_stored else replace(camera, image="")
                images.append(camera_view(points, layers, camera))
        return figure(caption, *map(picture, images))

    def _cameras(self, index: int) -> list[Camera]:
        """Those whose image is there."""
        reader: Any = self.reader
        if (source := reader.point_file(index)) is not None:
            return cameras_beside(source)
        try:
            listed = reader.cameras(index) if hasattr(reader, "cameras") else []
        except InputError:  # a LiDAR-only copy of the dataset
            return []
        cameras = [replace(camera, image=str(reader.root / camera.image)) for camera in listed]
        return [camera for camera in cameras if Path(camera.image).is_file()]
