"""A folder's clouds and labels, by frame name."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from pillars.errors import require_choice
from pillars.geometry.conventions import CONVENTIONS, converted
from pillars.io.cloud import MAP_DISTANCE, Cloud
from pillars.io.points import read_columns
from pillars.structures import Detections
from pillars.task import PointFormat

from .layout import Layout
from .placement import Placement
from .splits import Splits


class FolderFiles:
    """`columns` and `dtype` describe headerless files; `convention` lists how boxes differ.
    With `adapt`, clouds and labels are given in the frame that `Placement` chooses."""

    def __init__(
        self,
        root: Path,
        clouds: str | None,
        labels: str | None,
        convention: str | Sequence[str] | None,
        columns: Sequence[str] | None,
        dtype: str,
        adapt: bool = True,
    ) -> None:
        self.convention = [convention] if isinstance(convention, str) else list(convention or ())
        for name in self.convention:
            require_choice("dataset.convention", name, CONVENTIONS)
        self.layout = Layout(root, clouds, labels)
        self.splits = Splits(root, self.layout)
        self.columns, self.dtype = columns, dtype
        self.placement = Placement(list(self.layout.clouds), self._for_placement, adapt)

    def notes(self) -> list[str]:
        return [*self.layout.faults, *self.layout.notes, *self.splits.notes()]

    def stored(
        self, name: str, fields: Sequence[str] | None, optional: Sequence[str] = ()
    ) -> Cloud:
        """A cloud in its file's frame."""
        path = self.layout.clouds[name]
        return Cloud.of(read_columns(path, self.columns, self.dtype), path, fields, optional)

    def cloud(self, name: str, fields: Sequence[str] | None, optional: Sequence[str] = ()) -> Cloud:
        """A cloud in the common frame, as float32."""
        cloud = self.stored(name, fields, optional)
        fit = self.placement.fit(name, cloud if "intensity" in cloud.fields else None)
        points = fit.apply(torch.from_numpy(cloud.points), PointFormat(cloud.fields)).numpy()
        return replace(cloud, points=points)

    def labels(self, name: str) -> tuple[list[str], np.ndarray]:
        """The class names, and the (M, 7) boxes in the common frame."""
        labels = self.layout.read(name)
        return labels.names, self.from_file(name, converted(labels.boxes(), self.convention))

    def from_file(self, name: str, boxes: np.ndarray) -> np.ndarray:
        """(M, 7) boxes in a cloud's file -> in the common frame."""
        if not self.placement.adapt and np.abs(boxes[:, :2]).max(initial=0) < MAP_DISTANCE / 2:
            return boxes  # they are not in a map's coordinates, which spares reading the cloud
        return self.placement.fit(name).in_model_frame(boxes)

    def to_file(self, name: str, found: Detections) -> Detections:
        """The inverse of `from_file`."""
        return self.placement.fit(name).detections_in_cloud_frame(found)

    def _for_placement(self, name: str) -> Cloud:
        return self.stored(name, None)
