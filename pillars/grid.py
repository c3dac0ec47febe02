"""The one owner of the detection range and the pillar size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from pillars.device import constant
from pillars.errors import InputError

MAX_CELLS_PER_SIDE = 8192
MAX_CELLS = 4096**2  # of a network's grid; Waymo's finest recipes have a seventh of that


@dataclass(frozen=True)
class Grid:
    """`range` is x, y, z minimum then x, y, z maximum, in metres. The maxima are excluded."""

    range: Sequence[float]
    pillar_size: float
    _borders: ClassVar[list[float]]  # set for each grid, but no part of its description

    def __post_init__(self) -> None:
        object.__setattr__(self, "range", tuple(float(edge) for edge in self.range))
        if len(self.range) != 6 or not all(0 < self._extent(a) < math.inf for a in range(3)):
            raise InputError(
                "dataset.grid.range must be [x_min, y_min, z_min, x_max, y_max, z_max], each"
                f" minimum below its maximum, not {list(self.range)}."
            )
        if not self.pillar_size * MAX_CELLS_PER_SIDE >= max(self._extent(0), self._extent(1)):
            raise InputError(
                f"dataset.grid.pillar_size={self.pillar_size} must be positive and give at most"
                f" {MAX_CELLS_PER_SIDE} cells a side."
            )
        vars(self)["_borders"] = _borders(self.pillar_size, max(self.width, self.height, 1))

    @property
    def width(self) -> int:
        """Cells along x."""
        return round(self._extent(0) / self.pillar_size)

    @property
    def height(self) -> int:
        """Cells along y."""
        return round(self._extent(1) / self.pillar_size)

    def require_stride(self, stride: int) -> None:
        """Refuse a range that is not a whole number of cells at the network's coarsest stride."""
        for axis, name in enumerate("xy"):
            cells = self._extent(axis) / self.pillar_size
            if round(cells) and abs(cells - round(cells / stride) * stride) < 1e-3:
                continue
            fewer = max(int(cells // stride), 1) * stride
            options = " or ".join(self._resized(axis, count) for count in (fewer, fewer + stride))
            raise InputError(
                f"dataset.grid.range spans {cells:g} pillars of {self.pillar_size} m along {name},"
                f" but the backbone's strides need a multiple of {stride}. Use {options}."
            )

    def cells(self, points: Tensor) -> Tensor:
        """(N, 3+) points -> (N,) cells numbered row by row; -1 if outside or not finite."""
        low, high = constant(self.range, points).view(2, 3, 1)
        columns = points.T.contiguous()  # rows of 3 or 4 values do not vectorise
        xyz = columns[:3]
        inside = ((xyz >= low) & (xyz < high)).all(0) & (columns.abs().sum(0) < math.inf)
        x, y = self._whole_pillars(xyz[:2] - low[:2]).unbind(0)
        # Rounding can lift a point just below the maximum into the next cell.
        cell = y.clamp(0, self.height - 1) * self.width + x.clamp(0, self.width - 1)
        return torch.where(inside, cell, -1)

    def centres(self, cells: Tensor) -> Tensor:
        """(N,) cells -> (N, 3) pillar centres, with z in the middle of the range."""
        x = (cells % self.width) * self.pillar_size + (self.range[0] + self.pillar_size / 2)
        y = (cells // self.width) * self.pillar_size + (self.range[1] + self.pillar_size / 2)
        return torch.stack([x, y, torch.full_like(x, (self.range[2] + self.range[5]) / 2)], 1)

    def covers(self, boxes: Tensor) -> Tensor:
        """(M, 2+) boxes -> (M,) whether the centre lies over the grid."""
        low, high = constant(self.range, boxes).view(2, 3)[:, :2]
        return ((boxes[:, :2] >= low) & (boxes[:, :2] < high)).all(1)

    def is_symmetric(self, axis: int) -> bool:
        return math.isclose(self.range[axis], -self.range[axis + 3])

    def _whole_pillars(self, metres: Tensor) -> Tensor:
        """Compilers and runtimes may multiply by a reciprocal, as CUDA does for a plain number.
        That puts a point on a border in the other cell, unless it is compared with the borders."""
        count = (metres / constant([self.pillar_size], metres)).floor().long()
        if not torch.compiler.is_compiling() or metres.dtype != torch.float32:
            return count
        borders = constant(self._borders, metres)
        count = count.clamp(0, len(self._borders) - 2)
        return count + (metres >= borders[count + 1]).long() - (metres < borders[count]).long()

    def _extent(self, axis: int) -> float:
        return self.range[axis + 3] - self.range[axis]

    def _resized(self, axis: int, cells: int) -> str:
        extent = cells * self.pillar_size
        low = -extent / 2 if self.is_symmetric(axis) else self.range[axis]
        return f"{low:g} to {low + extent:g} m ({cells} cells)"


def _borders(size: float, cells: int) -> list[float]:
    """For each count of pillars, the least float32 whose quotient by `size` reaches it."""
    counts, step = np.arange(1, cells + 1, dtype=np.float32), np.float32(size)
    near = ((counts * step).view(np.int32)[:, None] + np.arange(-2, 3, dtype=np.int32)).view("f4")
    return [0.0, *np.where(near / step >= counts[:, None], near, np.inf).min(1).tolist()]
