"""One pass over a split that survives its bad files. It keeps a row per box, and no clouds."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import torch

from pillars.console import track
from pillars.diagnosis.reach import in_range
from pillars.diagnosis.removal import require_points, unused_boxes
from pillars.errors import InputError
from pillars.geometry import points_in_boxes
from pillars.reader import Reader
from pillars.sensor.profile import evenly
from pillars.structures import OTHER, Objects, Rows

UNKNOWN = -1
"""The count of points in a box whose cloud cannot be read."""

_BOXES_AT_ONCE = 32  # each takes a byte per point


@dataclass(frozen=True, eq=False)
class Boxes(Rows):
    boxes: np.ndarray  # (M, 7)
    labels: np.ndarray  # (M,)
    points: np.ndarray  # (M,) how many each holds, or UNKNOWN
    cut: np.ndarray  # (M,) how many of those lie above or below the range
    in_range: np.ndarray  # (M,)
    frames: np.ndarray  # (M,) index in its split

    def share_cut(self) -> float:
        """Of their points, those that lie above or below the range."""
        return float(self.cut.sum() / max(self.points[self.points != UNKNOWN].sum(), 1))


@dataclass(eq=False)
class Census:
    name: str
    reader: Reader
    problems: list[str] = field(default_factory=list)  # a message per bad file or line
    sound: list[int] = field(default_factory=list)  # the frames that have none
    sizes: list[tuple[int, int]] = field(default_factory=list)  # their points: all, and in range
    dropped: Counter[str] = field(default_factory=Counter)  # points, by reason
    unused: Counter[str] = field(default_factory=Counter)  # boxes, by what removed them
    frames: int = 0  # that were tried
    boxes: Boxes = field(init=False)

    @classmethod
    def of(cls, name: str, reader: Reader, most_frames: int | None = None) -> Self:
        census = cls(name, reader)
        census._attempt(reader.prepare_points)
        indices = evenly(range(len(reader)), most_frames or len(reader))
        parts = [census._rows(0, Objects.of(), None)]
        for index in track(indices, f"Reading {name}", len(indices)):
            parts.append(census._visit(index))
            if len(parts) > 256:  # small arrays cost more than their content
                parts = [Boxes.join(parts)]
        if census.sizes and not any(inside for _, inside in census.sizes):
            census._attempt(lambda: require_points(reader))
        census.frames, census.boxes = len(indices), Boxes.join(parts)
        return census

    def _visit(self, index: int) -> Boxes:
        reader, known = self.reader, len(self.problems)
        objects = self._attempt(lambda: reader.objects(index)) if reader.labelled else None
        points = self._attempt(lambda: reader.points(index))
        self._attempt(lambda: reader.ground(index))
        if objects is None:
            objects = Objects.of()
        else:
            self.unused += unused_boxes(reader, index, objects)
        whole = np.isfinite(objects.boxes).all(1) & (objects.boxes[:, 3:6] > 0).all(1)
        for row in np.flatnonzero(~whole & (objects.labels != OTHER)):
            self.problems.append(
                f"Frame {reader.ids[index]}: box {row + 1} has no size or position."
            )
        if points is not None and len(self.problems) == known:
            cells = reader.split.task.grid.cells(torch.tensor(points))
            self.sound.append(index)
            self.sizes.append((len(points), int((cells >= 0).sum())))
            self.dropped.update(reader.dropped(index))
        return self._rows(index, objects.take(whole), points)

    def _rows(self, index: int, objects: Objects, points: np.ndarray | None) -> Boxes:
        boxes, held = objects.boxes, np.full(len(objects), UNKNOWN, np.int32)
        grid, cut = self.reader.split.task.grid, np.zeros(len(boxes), np.int32)
        if points is not None:
            beyond = (points[:, 2] < grid.range[2]) | (points[:, 2] >= grid.range[5])
            for start in range(0, len(boxes), _BOXES_AT_ONCE):
                rows = slice(start, start + _BOXES_AT_ONCE)
                inside = points_in_boxes(points, boxes[rows])
                held[rows] = list(map(np.count_nonzero, inside))
                cut[rows] = inside[:, beyond].sum(1)
        reached = in_range(boxes, grid)
        frames = np.full(len(boxes), index, np.int32)
        return Boxes(boxes, objects.labels.astype(np.int16), held, cut, reached, frames)

    def _attempt[T](self, read: Callable[[], T]) -> T | None:
        try:
            return read()
        except InputError as error:
            self.problems += error.problems
        except OSError as error:
            self.problems.append(str(error))
        return None
