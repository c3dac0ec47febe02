"""Which row of a table each cell of a map holds, and how convolutions change that.

A cell whose receptive field holds no pillar has the value that it has in an empty scene. That
scene has few distinct values: one, and some more along the borders, where padding shows. Those
`Ground` rows come first in a table. Each other cell is *live*, and has a row of its own. A row
number of -1 stands for zeros.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

import numpy as np

from pillars.sparse.layout_kernels import live_windows, upsampled_index, window_entries


class Window(NamedTuple):
    size: int
    stride: int
    padding: int

    def positions(self, side: int) -> int:
        return (side + 2 * self.padding - self.size) // self.stride + 1


@dataclass(frozen=True, eq=False)
class Ground:
    """The empty scene at one layer. It is the same object for every frame."""

    index: np.ndarray  # (H, W) int32
    count: int

    @staticmethod
    @lru_cache(maxsize=16)
    def of_zeros(height: int, width: int) -> "Ground":
        return Ground(np.full((height, width), -1, np.int32), 0)

    @staticmethod
    @lru_cache(maxsize=16)
    def of_one_row(height: int, width: int) -> "Ground":
        return Ground(np.zeros((height, width), np.int32), 1)


@dataclass(frozen=True, eq=False)
class Layout:
    index: np.ndarray  # (B, H, W) int32
    ground: Ground
    size: int  # of the table
    _steps: dict[Window, "Step"] = field(default_factory=dict)

    @classmethod
    def of(cls, cells: np.ndarray, shape: Sequence[int]) -> Self:
        """Live at the given positions in the flattened (B, H, W), and zero elsewhere."""
        index = np.full(shape, -1, np.int32)
        index.reshape(-1)[cells] = np.arange(len(cells))
        return cls(index, Ground.of_zeros(*shape[1:]), len(cells))

    @cached_property
    def counts(self) -> np.ndarray:
        """(size,) how many cells hold each row."""
        counts, held = np.ones(self.size, np.float32), self.index[self.index < self.ground.count]
        counts[: self.ground.count] = np.bincount(held, minlength=self.ground.count)
        return counts

    def has_absent_rows(self) -> bool:
        """Whether some cells hold no row, as in an encoder's output."""
        return self.ground.count == 0 and self.size < self.index.size

    def with_zero_row(self) -> "Layout":
        """For the same table behind a first row of zeros, which the absent cells then hold."""
        return Layout(self.index + 1, Ground.of_one_row(*self.index.shape[1:]), self.size + 1)

    def step(self, window: Window) -> "Step":
        if window not in self._steps:
            self._steps[window] = Step(self.index, self.ground, window)
        return self._steps[window]

    def upsampled(self, factor: int) -> "Layout":
        """Each row becomes factor * factor consecutive ones."""
        if factor == 1:
            return self
        ground = upsampled_ground(self.ground, factor)
        return Layout(upsampled_index(self.index, factor), ground, self.size * factor**2)


@dataclass(frozen=True, eq=False)
class Step:
    """A convolution of one layout. Each part is worked out when it is first asked for."""

    source: np.ndarray  # the input's index
    source_ground: Ground
    window: Window

    @cached_property
    def shape(self) -> tuple[int, int, int]:
        size, height, width = self.source.shape
        return size, self.window.positions(height), self.window.positions(width)

    @cached_property
    def cells(self) -> np.ndarray:
        """(L,) the output's live cells."""
        return live_windows(self.source, self.source_ground.count, *self.window, *self.shape[1:])

    @cached_property
    def layout(self) -> Layout:
        return _on_ground(
            convolved_ground(self.source_ground, self.window)[0], self.cells, self.shape
        )

    @property
    def ground_neighbours(self) -> np.ndarray:
        return convolved_ground(self.source_ground, self.window)[1]

    def neighbours(self, cells: np.ndarray) -> np.ndarray:
        """(N,) output cells -> the (N, taps) input rows under their windows."""
        return window_entries(self.source, cells, *self.window, *self.shape[1:])

    def tiles(self, side: int) -> tuple[np.ndarray, np.ndarray]:
        return tiles_of(self.source, self.layout, self.window, side)


def tiles_of(
    source: np.ndarray, output: Layout, window: Window, side: int
) -> tuple[np.ndarray, np.ndarray]:
    """The squares of a stride-1 output that hold a live cell -> the (T, inputs) rows that each
    reads, and the (T, side * side) that it writes, -1 where the cell is not live."""
    index, ground = output.index, output.ground.count
    shape = [-(-length // side) for length in index.shape[1:]]
    tiles = live_windows(index, ground, side, side, 0, *shape)
    sources = window_entries(source, tiles, side + window.size - 1, side, window.padding, *shape)
    targets = window_entries(index, tiles, side, side, 0, *shape)
    targets[targets < ground] = -1
    return sources, targets


def joined(layouts: Sequence[Layout]) -> tuple[Layout, list[np.ndarray]]:
    """Live wherever any is -> that layout, and for its rows the matching rows of each."""
    ground, examples = joined_ground(*(layout.ground for layout in layouts))
    live = np.logical_or.reduce([layout.index >= layout.ground.count for layout in layouts])
    cells = np.flatnonzero(live)
    rows = [
        np.concatenate([layout.ground.index.take(examples), layout.index.take(cells)])
        for layout in layouts
    ]
    return _on_ground(ground, cells, live.shape), rows


def _on_ground(ground: Ground, cells: np.ndarray, shape: Sequence[int]) -> Layout:
    index, size = np.tile(ground.index, (shape[0], 1, 1)), ground.count + len(cells)
    index.reshape(-1)[cells] = np.arange(ground.count, size, dtype=np.int32)
    return Layout(index, ground, size)


@lru_cache(maxsize=512)
def convolved_ground(source: Ground, window: Window) -> tuple[Ground, np.ndarray]:
    """-> the output's ground, and the (count, taps) input rows that make each of its rows."""
    size, stride, padding = window
    padded = np.pad(source.index, padding, constant_values=-1)
    keys = (
        [lines[n * stride : n * stride + size].tobytes() for n in range(window.positions(side))]
        for lines, side in zip((padded, padded.T), source.index.shape, strict=True)
    )
    ground, examples = _classified(*keys)
    return ground, window_entries(source.index[None], examples, *window, *ground.index.shape)


@lru_cache(maxsize=64)
def joined_ground(*grounds: Ground) -> tuple[Ground, np.ndarray]:
    stack = np.stack([ground.index for ground in grounds], 2)
    return _classified(*([line.tobytes() for line in s] for s in (stack, stack.swapaxes(0, 1))))


@lru_cache(maxsize=64)
def upsampled_ground(source: Ground, factor: int) -> Ground:
    if not source.count:
        return Ground.of_zeros(*(side * factor for side in source.index.shape))
    return Ground(upsampled_index(source.index[None], factor)[0], source.count * factor**2)


def _classified(*keys: Iterable[Hashable]) -> tuple[Ground, np.ndarray]:
    """Cells are alike if their rows' keys are, and their columns' -> also one cell of each kind."""
    (_, ys, rows), (_, xs, columns) = (
        np.unique([kinds.setdefault(key, len(kinds)) for key in line], True, True)
        for line, kinds in zip(keys, (dict[Hashable, int](), {}), strict=True)
    )
    index = (rows[:, None] * len(xs) + columns).astype(np.int32)
    return Ground(index, len(ys) * len(xs)), (ys[:, None] * len(columns) + xs).ravel()
