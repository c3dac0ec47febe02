"""Where class scores come from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from pillars.errors import InputError, imported
from pillars.geometry.camera import Camera

from .scores import point_scores


@dataclass
class ScoreSource:
    """maps: a folder with a .npy or .png for each image, at the image's path within the dataset;
        by default `scores` in the dataset's root.
    segmenter: instead, a callable from an (H, W, 3) uint8 RGB array to a map, or its import path.
    classes: the names of the maps' channels, if they are not the model's.
    """

    maps: str | None = None
    segmenter: str | Callable[[np.ndarray], Any] | None = None
    classes: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if self.maps is not None and self.segmenter is not None:
            raise InputError("Give either painting.maps or painting.segmenter, not both.")
        if isinstance(name := self.segmenter, str):
            self.segmenter = imported("painting.segmenter", name)
        if isinstance(self.segmenter, type) or not (name is None or callable(self.segmenter)):
            raise InputError(f"painting.segmenter={name} must be a function or a callable object.")

    def file(self, root: Path, camera: Camera) -> Path:
        """The image if there is a segmenter, or else its map."""
        options = [root / camera.image]
        if self.segmenter is None:
            folder = root / "scores" if self.maps is None else Path(self.maps).expanduser()
            options = [(folder / camera.image).with_suffix(suffix) for suffix in (".npy", ".png")]
        for path in filter(Path.is_file, options):
            return path
        raise InputError(
            f"Painting needs {' or '.join(map(str, options))}. It takes saved scores from"
            " painting.maps=FOLDER, or has painting.segmenter=MODULE.FUNCTION score the images."
        )

    def scores(
        self, points: np.ndarray, root: Path, cameras: Sequence[Camera], classes: Sequence[str]
    ) -> np.ndarray:
        views = ((camera, self._map(self.file(root, camera))) for camera in cameras)
        return point_scores(points, views, classes, self.classes)

    def _map(self, path: Path) -> Any:
        try:
            if path.suffix == ".npy":
                return np.load(path, mmap_mode="r")  # only the painted pixels are read
            with Image.open(path) as image:
                pixels = np.array(image.convert("RGB") if self.segmenter is not None else image)
        except (OSError, ValueError, EOFError, Image.DecompressionBombError) as error:
            raise InputError(f"{path} cannot be read: {error}") from None
        if callable(self.segmenter):
            with torch.no_grad():
                return self.segmenter(pixels)
        if pixels.ndim > 2:
            raise InputError(f"{path} is in colour. A .png map holds one class number per pixel.")
        return pixels
