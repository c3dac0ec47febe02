"""The occupied cells of a sparse volume or map, and each one's neighbours under a kernel."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product

import numpy as np
import torch
from numba import prange
from torch import Tensor

from pillars.cpu.jit import threaded, use_cpu_kernel
from pillars.sparse import winograd
from pillars.sparse.convolution import convolve_rows, working_dtype
from pillars.sparse.layout import Layout, Window, tiles_of

_SAME = Window(3, 1, 1)
_LEAST_TILE_FILL = 0.4  # below it, multiplying only the pairs that exist is faster


@dataclass(frozen=True, eq=False)
class Sites:
    keys: Tensor  # (P,) rising positions in the flattened `shape`
    shape: tuple[int, ...]  # B, then the sides
    _tiles: dict[int, winograd.Tiles] = field(default_factory=dict)

    def convolve(self, rows: Tensor, weight: Tensor) -> Tensor:
        """A submanifold convolution, 3 cells wide, of (P, C) rows -> (P, N)."""
        dtype = working_dtype(weight)
        if len(rows) and winograd.suits(weight, dtype):
            if (side := winograd.tile_side(dtype)) not in self._tiles:
                layout = Layout.of(self.keys.numpy(), self.shape)
                self._tiles[side] = tiles_of(layout.index, layout, _SAME, side)
            if len(rows) >= _LEAST_TILE_FILL * self._tiles[side][1].size:
                nothing = torch.empty(0, 9, dtype=torch.int32)
                return convolve_rows(rows, weight, nothing, self._tiles[side], len(rows))
        return convolve_rows(rows, weight, self._own_neighbours)

    @cached_property
    def _own_neighbours(self) -> Tensor:
        return self.neighbours(self, [_SAME] * (len(self.shape) - 1))

    def reached(self, windows: Sequence[Window]) -> "Sites":
        """The outputs of an ordinary convolution that have a site under their window."""
        shape = [self.shape[0], *map(Window.positions, windows, self.shape[1:])]
        keys, seen = self._coordinates[0], torch.ones_like(self.keys, dtype=torch.bool)
        for at, window, side in zip(self._coordinates[1:], windows, shape[1:], strict=True):
            size, stride, padding = window
            first = ((at + (padding - size + stride)) // stride).clamp(min=0)
            last = ((at + padding) // stride).clamp(max=side - 1)
            seen &= first <= last
            keys = torch.stack(
                [keys * side + last.minimum(first + n) for n in range(-(-size // stride))]
            )
        keys = (keys if seen.all() else keys[..., seen]).flatten()
        rising = (
            torch.from_numpy(np.sort(keys.numpy())) if use_cpu_kernel(keys) else keys.sort().values
        )
        return Sites(rising.unique_consecutive(), tuple(shape))

    def neighbours(self, outputs: "Sites", windows: Sequence[Window]) -> Tensor:
        """-> the (M, taps) int32 sites under each output's window; -1 where there is none."""
        # With room for the padding in the keys, a tap is the same step from every window's corner.
        sides = [side + 2 * w.padding for side, w in zip(self.shape[1:], windows, strict=True)]
        keys = self._renumbered(sides, [(1, w.padding) for w in windows])
        corners = outputs._renumbered(sides, [(w.stride, 0) for w in windows])
        taps = np.ravel_multi_index(
            np.array([*product(*(range(w.size) for w in windows))]).T, sides
        )
        if use_cpu_kernel(keys):
            found = torch.empty(len(corners), len(taps), dtype=torch.int32)
            _merge(keys, corners, taps, windows[-1].size, found, torch.get_num_threads())
            return found
        wanted = corners[:, None] + keys.new_tensor(taps)
        places = torch.searchsorted(keys, wanted).clamp(max=len(keys) - 1)
        return torch.where(keys[places] == wanted, places, -1).int()

    def _renumbered(self, sides: Sequence[int], lines: Sequence[tuple[int, int]]) -> Tensor:
        """Keys among other `sides`, each coordinate times a factor and plus a shift."""
        keys = self._coordinates[0]
        for at, side, (factor, shift) in zip(self._coordinates[1:], sides, lines, strict=True):
            keys = keys * side + (at * factor + shift)
        return keys

    @cached_property
    def _coordinates(self) -> list[Tensor]:
        """Each site's (P,) frame, and its place along each side."""
        coordinates = [self.keys]
        for side in self.shape[:0:-1]:
            outer = coordinates[0] // side
            coordinates[:1] = outer, coordinates[0] - outer * side
        return coordinates


@threaded
def _merge(
    keys: np.ndarray, corners: np.ndarray, taps: np.ndarray, run: int, found: np.ndarray, parts: int
) -> None:
    """Keys and corners both rise, so each `run` of adjacent taps walks the keys only once."""
    for part in prange(parts):
        first, stop = part * len(corners) // parts, (part + 1) * len(corners) // parts
        if first == stop:
            continue
        cursors = np.searchsorted(keys, corners[first] + taps[::run])
        for output in range(first, stop):
            for line in range(len(cursors)):
                wanted, at = corners[output] + taps[line * run], cursors[line]
                while at < len(keys) and keys[at] < wanted:
                    at += 1
                cursors[line] = at
                for step in range(run):
                    present = at < len(keys) and keys[at] == wanted + step
                    found[output, line * run + step] = at if present else -1
                    at += present
