"""A folder's clouds and labels, by frame name."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pillars.errors import require_choice
from pillars.geometry.conventions import CONVENTIONS, converted
from pillars.io.cloud import MAP_DISTANCE, Cloud
from pillars.io.points import read_columns

from .layout import Layout
from .splits import Splits


class FolderFiles:
    """`columns` and `dtype` describe headerless files; `convention` lists how boxes differ."""

    def __init__(
        self,
        root: Path,
        clouds: str | None,
        labels: str | None,
        convention: str | Sequence[str] | None,
        columns: Sequence[str] | None,
        dtype: str,
    ) -> None:
        self.convention = [convention] if isinstance(convention, str) else list(convention or ())
        for name in self.convention:
            require_choice("dataset.convention", name, CONVENTIONS)
        self.layout = Layout(root, clouds, labels)
        self.splits = Splits(root, self.layout)
        self.columns, self.dtype = columns, dtype
        self._origins: dict[str, np.ndarray] = {}

    def notes(self) -> list[str]:
        return [*self.layout.faults, *self.layout.notes, *self.splits.notes()]

    def cloud(self, name: str, fields: Sequence[str] | None, optional: Sequence[str] = ()) -> Cloud:
        path = self.layout.clouds[name]
        return Cloud.of(read_columns(path, self.columns, self.dtype), path, fields, optional)

    def origin(self, name: str) -> np.ndarray:
        """(3,) what the frame is measured from, in its file's coordinates."""
        if name not in self._origins:
            self._origins[name] = self.cloud(name, ["x", "y", "z"]).origin
        return self._origins[name]

    def labels(self, name: str) -> tuple[list[str], np.ndarray]:
        """The class names, and the (M, 7) boxes in the frame."""
        labels = self.layout.read(name)
        return labels.names, self.from_map(name, converted(labels.boxes(), self.convention))

    def from_map(self, name: str, boxes: np.ndarray) -> np.ndarray:
        """Only boxes that are far out can be in map coordinates; the others need no cloud."""
        if np.abs(boxes[:, :2]).max(initial=0) < MAP_DISTANCE / 2:
            return boxes
        return boxes - np.pad(self.origin(name), (0, 4))
