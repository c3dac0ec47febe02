"""A folder's clouds and labels, by frame name."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from pillars.errors import InputError, InputErrors, require_choice, some_of
from pillars.geometry.conventions import CONVENTIONS, best_reading, converted, is_sideways
from pillars.io.cloud import MAP_DISTANCE, Cloud
from pillars.io.labels.rows import UP, Dialect, Labels
from pillars.io.las import file_units
from pillars.io.points import read_columns
from pillars.io.prelabels import uncorrected
from pillars.sensor.ground import level_rotation
from pillars.sensor.profile import evenly
from pillars.structures import Detections
from pillars.task import PointFormat

from .layout import Layout
from .placement import Placement
from .splits import Splits

_FRAMES_FOR_DIALECT = 16
_NOTED_TILT, _MOST_TILT = 15.0, 45.0  # degrees between a box and the ground
_HEADING_ALONG_Y = ("quarter_turn", "wlh")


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
        self._readings: dict[Dialect, list[tuple[str, ...]]] = {}
        self._remarks: dict[
            str, dict[str, None]
        ] = {}  # the places of rows, by what is said of them

    def notes(self, splits: Sequence[object] = ("train", "val")) -> list[str]:
        """What a user should know of the files, and of the labels that have been read."""
        notes = [*self.layout.faults, *self.layout.notes, *self.splits.notes(splits)]
        for dialect, steps in self._readings.items():
            if said := [CONVENTIONS[name] for name in steps[0]] + ["boxes point along y"] * (
                len(steps) > 1
            ):
                notes.append(f"The labels are {dialect.name}, read so: {'; '.join(said)}.")
        for remark, places in self._remarks.items():
            notes.append(f"{len(places):,} label(s) {remark}: {some_of(list(places), 2)}")
        return notes

    def prelabel_notes(self, frames: Sequence[str]) -> list[str]:
        """Names the frames whose labels are still as a model wrote them."""
        same = {file for record in self.layout.prelabel_records for file in uncorrected(record)}
        files = self.layout.labels
        if not (
            names := [n for n in frames if any(isinstance(s, Path) and s in same for s in files[n])]
        ):
            return []
        return [
            f"{len(names):,} of {len(frames):,} frames have pre-labels that nobody has corrected,"
            f" so a model's mistakes are taken as true: {some_of(names, 10)}"
        ]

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
        boxes = labels.boxes()
        for reason, place in labels.skipped:
            self._remarks.setdefault(f"{reason}, and are left out", {})[place] = None
        self._check_tilts(name, labels)
        for step in [*self._reading_of(labels.dialect), self.convention]:
            boxes = converted(boxes, step) if step else boxes
        return labels.names, self.from_file(name, boxes)

    def from_file(self, name: str, boxes: np.ndarray) -> np.ndarray:
        """(M, 7) boxes in a cloud's file -> in the common frame."""
        units = file_units(self.layout.clouds[name])
        boxes = boxes * [*units, *units, 1]
        if not self.placement.adapt and np.abs(boxes[:, :2]).max(initial=0) < MAP_DISTANCE / 2:
            return boxes  # they are not in a map's coordinates, which spares reading the cloud
        return self.placement.fit(name).in_model_frame(boxes)

    def to_file(self, name: str, found: Detections) -> Detections:
        """The inverse of `from_file`."""
        found = self.placement.fit(name).detections_in_cloud_frame(found)
        return found.scaled(1 / file_units(self.layout.clouds[name]))

    def _check_tilts(self, name: str, labels: Labels) -> None:
        """Boxes are stood upright on the ground, which changes one that leans far from that."""
        if not (tilted := [n for n, up in enumerate(labels.ups) if tuple(up) != UP]):
            return
        plane = self.placement.ground(name)
        normal = UP if plane is None else level_rotation(plane.pitch, plane.roll)[2]
        degrees = np.degrees(np.arccos(np.abs(np.array(labels.ups)[tilted] @ normal).clip(0, 1)))
        faults = []
        for row, tilt in zip(tilted, degrees, strict=True):
            if tilt > _MOST_TILT:
                faults.append(
                    f"{labels.places[row]}: its pitch and roll tilt it {tilt:.0f} degrees from the"
                    " ground, and boxes must stand upright. Draw it again with a yaw alone."
                )
            elif tilt > _NOTED_TILT:
                remark = f"tilt over {_NOTED_TILT:g} degrees from the ground, and are stood upright"
                self._remarks.setdefault(remark, {})[labels.places[row]] = None
        if faults:
            raise InputErrors(*faults)

    def _reading_of(self, dialect: Dialect | None) -> list[tuple[str, ...]]:
        """The conventions that the points show a dialect's boxes to be in, to be undone in turn."""
        if dialect is None or (dialect.needs_evidence and {"hwl", "lwh"} & set(self.convention)):
            return []
        if dialect not in self._readings:
            frames = list(self._examples(dialect))
            reading = best_reading(frames, dialect.readings)
            if reading is None and dialect.needs_evidence:
                raise InputError(
                    f"The labels are {dialect.name}, and the points do not show the order of their"
                    " sizes. Give dataset.convention=[hwl], or [lwh] for a labelCloud from before"
                    " August 2023. If they are in a camera's frame, use dataset=kitti."
                )
            reading = dialect.readings[0] if reading is None else reading
            boxes = converted(np.concatenate([np.zeros((0, 7)), *(b for _, b in frames)]), reading)
            turns = dialect.any_heading and not self.convention and is_sideways(boxes)
            self._readings[dialect] = [reading, *[_HEADING_ALONG_Y] * turns]
        return self._readings[dialect]

    def _examples(self, dialect: Dialect) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some clouds with their boxes as written, from all over the folder, near the origin."""
        names, count = list(self.layout.labels), 0
        for name in dict.fromkeys([*evenly(names, _FRAMES_FOR_DIALECT), *names]):
            with suppress(InputError):  # it is reported when its turn comes
                if (labels := self.layout.read(name)).dialect == dialect and labels.rows:
                    cloud, units = self.stored(name, None), file_units(self.layout.clouds[name])
                    boxes = labels.boxes() * [*units, *units, 1] - np.pad(cloud.origin, (0, 4))
                    yield cloud.points[:, :3] - cloud.origin, boxes
                    count += 1
            if count == _FRAMES_FOR_DIALECT:
                return

    def _for_placement(self, name: str) -> Cloud:
        return self.stored(name, None)
