"""Frames' pictures, written one at a time."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image

from pillars.errors import InputError
from pillars.io.cameras import cameras_beside
from pillars.io.cloud import MAP_DISTANCE
from pillars.io.files import short_name
from pillars.sensor.coverage import searched_area
from pillars.sensor.fit import AS_IT_IS, SensorFit
from pillars.sensor.profile import finite_sample
from pillars.structures import Detections
from pillars.task import Task
from pillars.viz.layers import detection_layers
from pillars.viz.recording import Recording
from pillars.viz.views import birds_eye, camera_view, encode


class Gallery:
    """pictures: write NAME.png from above, and NAME.CAMERA.jpg for each camera.
    rerun: put all the frames in one recording for the Rerun viewer.
    """

    def __init__(
        self, folder: Path, task: Task, pictures: bool = True, rerun: bool = False
    ) -> None:
        self.folder, self.task, self.pictures = Path(folder), task, pictures
        self.recording = Recording(self.folder) if rerun else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self.recording is not None:
            self.recording.close()

    def add(
        self,
        name: str,
        points: np.ndarray,
        found: Detections,
        fit: SensorFit = AS_IT_IS,
        source: Path | None = None,
    ) -> None:
        """`found` is in the frame of the (N, 3+) points, and was found with `fit`. `source` is the
        point file, beside which cameras are looked for."""
        if self.recording is None and not self.pictures:
            return
        # In metres, and measured from near the cloud: float32 cannot hold a map's coordinates.
        unit, origin = fit.units or 1, np.round(fit.centre or (0, 0, 0))
        origin = origin if np.abs(origin).max() > MAP_DISTANCE else np.zeros(3)
        xyz = points[:, :3] if unit == 1 and not origin.any() else points[:, :3] * unit - origin
        near = replace(found, boxes=found.boxes * [*[unit] * 6, 1]).moved(-origin)
        if self.recording is not None:
            self.recording.add(name, xyz, detection_layers(near))
        if self.pictures:
            title = f"{name}, from x {origin[0]:.0f}, y {origin[1]:.0f}" if origin.any() else name
            shown = replace(fit, units=1, centre=np.subtract(fit.centre or 0, origin).tolist())
            area = searched_area(self.task, [shown], finite_sample(xyz))
            if fit.is_tilted:  # points are shaded by their height above the ground
                heights = np.einsum("nj,j->n", xyz, fit.model_from_cloud()[2, :3])
                xyz = np.column_stack([xyz[:, :2], heights])
            stem = short_name(name)
            self._write(f"{stem}.png", birds_eye(xyz, detection_layers(near), area, title))
            layers = detection_layers(found)
            photos = {}
            with skipping_bad_cameras():
                for camera in [] if source is None else cameras_beside(source):
                    photos[Path(camera.image).parent.name] = camera_view(points, layers, camera)
            for camera_name, photo in photos.items():
                self._write(f"{stem}.{camera_name}.jpg", photo)

    def _write(self, name: str, image: Image.Image) -> None:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            path.write_bytes(encode(image)[0])
        except OSError:
            path.unlink(missing_ok=True)
            raise


@contextmanager
def skipping_bad_cameras() -> Iterator[None]:
    """A bad image or calibration costs only a warning."""
    try:
        yield
    except (InputError, OSError, Image.DecompressionBombError) as error:
        warnings.warn(f"A camera image was left out. {error}", stacklevel=1)
