"""The layers of the sparse encoders, for volumes and for maps."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pillars.errors import InputError, require_count
from pillars.grid import MAX_CELLS_PER_SIDE, Grid
from pillars.layers.norm import BatchNorm
from pillars.sparse.convolution import convolve_rows
from pillars.sparse.layout import Window
from pillars.sparse.sites import Sites

STRIDE = 8  # of a hierarchy's last stage, in its own cells
HALVING = Window(3, 2, 1)

Features = tuple[Tensor, Sites]
"""(P, C) rows, one per site."""


class SparseUnit(nn.Module):
    """Convolution, BatchNorm over the sites, and ReLU. With no `windows` it is submanifold: 3 cells
    wide along each of `axes`, with outputs only where there are inputs."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        axes: int = 2,
        windows: Sequence[Window] = (),
        relu: bool = True,
    ) -> None:
        super().__init__()
        self.windows, kernel = windows, [window.size for window in windows] or [3] * axes
        # With the channels last in memory, as gathered rows have them.
        self.weight = nn.Parameter(torch.empty(outputs, *kernel, inputs).movedim(-1, 1))
        nn.init.kaiming_uniform_(self.weight, math.sqrt(5))  # as torch's convolutions start
        self.norm = BatchNorm(outputs, relu=relu)

    def forward(self, features: Features) -> Features:
        rows, sites = features
        if self.windows:
            inputs, sites = sites, sites.reached(self.windows)
            rows = convolve_rows(rows, self.weight, inputs.neighbours(sites, self.windows))
        else:
            rows = sites.convolve(rows, self.weight)
        # torch's own BatchNorm refuses to train on fewer than two rows.
        counts = torch.ones(len(rows), device=rows.device) if len(rows) < 2 else None
        return self.norm(rows, counts), sites


class SparseResidual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            SparseUnit(channels, channels), SparseUnit(channels, channels, relu=False)
        )

    def forward(self, features: Features) -> Features:
        rows, sites = features
        return (self.body(features)[0] + rows).relu_(), sites


def refined(grid: Grid, refine: int) -> Grid:
    """The grid of a hierarchy's first stage: `refine` cells to a pillar's side."""
    if refine not in (1, 2, 4, STRIDE):
        raise InputError(f"encoder.refine must be 1, 2, 4 or {STRIDE}, not {refine}.")
    if refine * max(grid.height, grid.width) > MAX_CELLS_PER_SIDE:
        raise InputError(f"encoder.refine={refine} gives over {MAX_CELLS_PER_SIDE} cells a side.")
    grid.require_stride(STRIDE // refine)
    return Grid(grid.range, grid.pillar_size / refine)


def require_stages(channels: Sequence[int]) -> None:
    if len(channels) != 4:
        raise InputError("encoder.channels needs a width for each of the four stages.")
    for width in channels:
        require_count("encoder.channels", width, least=2, most=4096)
