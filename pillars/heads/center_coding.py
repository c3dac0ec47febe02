"""Boxes as the values that the center head regresses."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pillars.device import constant
from pillars.grid import Grid
from pillars.heads.selection import MAX_LOG_SIZE


@dataclass(frozen=True)
class CenterCoder:
    """Values are the offset from the cell's corner (2), z, log size (3), sine and cosine of the
    yaw, and velocity (2) if there is any. Cells are numbered by frame, row and column."""

    grid: Grid
    stride: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.grid.height // self.stride, self.grid.width // self.stride

    def encode(self, cells: Tensor, boxes: Tensor, velocity: Tensor) -> Tensor:
        """(N,) cells with their (N, 7) boxes and (N, 2) velocity -> (N, 10) values."""
        metres = boxes[:, :2] - constant(self.grid.range[:2], boxes)
        offset = metres / self.grid.pillar_size / self.stride - self._corners(cells)
        yaw = boxes[:, 6:]
        parts = [offset, boxes[:, 2:3], boxes[:, 3:6].log(), yaw.sin(), yaw.cos(), velocity]
        return torch.cat(parts, 1)

    def decode(self, cells: Tensor, values: Tensor) -> Tensor:
        """(N,) cells and (N, 8 or 10) values -> (N, 7 or 9) boxes."""
        xy = (self._corners(cells) + values[:, :2]) * self.stride * self.grid.pillar_size
        parts = [
            xy + constant(self.grid.range[:2], xy),
            values[:, 2:3],
            values[:, 3:6].clamp(max=MAX_LOG_SIZE).exp(),
            torch.atan2(values[:, 6:7], values[:, 7:8]),
        ]
        return torch.cat([*parts, values[:, 8:]], 1)

    def _corners(self, cells: Tensor) -> Tensor:
        """(N,) cells -> their (N, 2) columns and rows."""
        height, width = self.shape
        return torch.stack([cells % width, cells // width % height], 1)
