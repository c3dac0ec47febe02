"""What `predict` and `track` write for each cloud. The boxes come first, and outlive the rest."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from pillars.console import say
from pillars.errors import InputError
from pillars.io.boxes_json import FILE_NAME, append_boxes
from pillars.io.prelabels import Prelabels
from pillars.runs.feeding import Input
from pillars.structures import Detections
from pillars.viz.gallery import Gallery


class Outputs:
    """Pre-labels are written for `tool`, if there is one, from the score `least`."""

    def __init__(
        self,
        folder: Path,
        class_names: Sequence[str],
        gallery: Gallery,
        tool: str | None,
        least: float = 0,
    ) -> None:
        self.path, self.gallery, self.least = folder / FILE_NAME, gallery, least
        self.prelabels = None if tool is None else Prelabels(tool, folder / tool, class_names)
        self.clouds = self.boxes = 0
        self._failure: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.clouds:
            say(f"{self.boxes} boxes in {self.clouds} cloud(s): {self.path}")
            if self.prelabels is not None:
                self.prelabels.close()
                say(f"Frames and labels to correct: {self.prelabels.root}")
        self.gallery.close()

    def add_boxes(self, name: str, found: Detections, units: np.ndarray) -> None:
        """`units` are the (3,) sizes of the file's own units in those of `found`."""
        append_boxes(self.path, name, found.scaled(1 / units))
        self.clouds += 1
        self.boxes += len(found)

    def add_cloud(self, name: str, found: Detections, item: Input) -> None:
        """Its pre-labels and pictures."""
        if self.prelabels is not None:
            origin = item.cloud.origin if item.fit.units == 1 else np.zeros(3)
            sure = found.take(found.scores >= self.least)
            self.prelabels.add(name, item.cloud, sure, origin, item.recording)
        self.draw(name, self.gallery.add, item.cloud.points, found, item.fit, item.path)

    def draw(self, name: str, add: Callable[..., None], *arguments: Any) -> None:
        if self._failure is None:
            try:
                add(name, *arguments)
            except OSError as error:  # what room is left goes to the boxes
                self._failure = f"The pictures stop before {name}: {error.strerror}."
                say(self._failure)

    def raise_failure(self) -> None:
        if self._failure is not None:
            raise InputError(f"{self._failure} All the boxes are in {self.path}")
