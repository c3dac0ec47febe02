"""The center head's targets: a Gaussian peak and a regression vector for each box."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pillars.grid import Grid
from pillars.heads.selection import MAX_LOG_SIZE
from pillars.heads.windows import window_cells
from pillars.structures import Batch


@dataclass(frozen=True)
class CenterCoder:
    """Values are the offset from the cell's corner (2), z, log size (3), sine and cosine of the
    yaw, and velocity (2) if there is any. Cells are numbered by frame, row and column."""

    grid: Grid
    stride: int
    min_overlap: float
    min_radius: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.grid.height // self.stride, self.grid.width // self.stride

    def encode(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """-> each box's (M,) cell and (M, 10) values."""
        boxes = batch.boxes
        position, corner = self._locate(boxes)
        cells = (batch.box_frames * self.shape[0] + corner[:, 1]) * self.shape[1] + corner[:, 0]
        yaw = boxes[:, 6:]
        parts = [position - corner, boxes[:, 2:3], boxes[:, 3:6].log(), yaw.sin(), yaw.cos()]
        return cells, torch.cat([*parts, batch.velocity], 1)

    def decode(self, cells: Tensor, values: Tensor) -> Tensor:
        """(N,) cells and (N, 8 or 10) values -> (N, 7 or 9) boxes."""
        height, width = self.shape
        corner = torch.stack([cells % width, cells // width % height], 1)
        xy = (corner + values[:, :2]) * self.stride * self.grid.pillar_size
        parts = [
            xy + xy.new_tensor(self.grid.range[:2]),
            values[:, 2:3],
            values[:, 3:6].clamp(max=MAX_LOG_SIZE).exp(),
            torch.atan2(values[:, 6:7], values[:, 7:8]),
        ]
        return torch.cat([*parts, values[:, 8:]], 1)

    def heatmaps(self, batch: Batch, classes: int) -> Tensor:
        """-> (B, classes, H, W), 1 at each box's cell."""
        height, width = self.shape
        _, corner = self._locate(batch.boxes)
        radii = self._radii(batch.boxes).clamp(max=max(height, width))
        sides = 2 * radii + 1
        box, column, row = window_cells(sides, sides)
        dx, dy = column - radii[box], row - radii[box]
        x, y = corner[box, 0] + dx, corner[box, 1] + dy
        on_map = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        values = torch.exp(-(dx**2 + dy**2) / (2 * (sides[box] / 6) ** 2))
        index = (((batch.box_frames * classes + batch.labels)[box]) * height + y) * width + x
        maps = values.new_zeros(len(batch) * classes * height * width)
        maps.scatter_reduce_(0, index * on_map, values * on_map, "amax")
        return maps.view(len(batch), classes, height, width)

    def _locate(self, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """(M, 2) centres in cells, and the (M, 2) column and row that hold them."""
        metres = boxes[:, :2] - boxes.new_tensor(self.grid.range[:2])
        position = metres / self.grid.pillar_size / self.stride
        corner = position.long()
        return position, corner.minimum(corner.new_tensor(self.shape[::-1]) - 1)

    def _radii(self, boxes: Tensor) -> Tensor:
        """(M,) in cells. CornerNet's published rule, slip included: it divides each root by 2
        rather than by 2a. Its third root is then always the least, and recipes are tuned to it."""
        length, width = (boxes[:, 3:5] / self.grid.pillar_size / self.stride).unbind(1)
        half_b = self.min_overlap * (length + width)
        a_c = 4 * self.min_overlap * (1 - self.min_overlap) * length * width
        return ((half_b**2 + a_c).sqrt() - half_b).long().clamp(min=self.min_radius)
