"""The encoder of Pillar-OD: points learn from a bird's-eye and a cylindrical view."""

import math
from collections.abc import Sequence
from itertools import product

import torch
from torch import Tensor, nn

from pillars.encoders.point_layers import PointLayer
from pillars.encoders.pooling import kept_only, maxima
from pillars.encoders.views import COARSEST_STRIDE, STATISTICS, Projection, ViewNet
from pillars.errors import InputError, require_count
from pillars.grid import MAX_CELLS_PER_SIDE, Grid
from pillars.sparse import SparseMap
from pillars.stages import Encoder, Level


class MultiViewEncoder(Encoder):
    """Each view's features are sampled back to the points, joined with the points' own, and
    pooled into pillars.

    channels: the width of every layer.
    azimuth_step, height_step: about the size of a cylindrical cell, in degrees and metres.
    """

    def __init__(
        self,
        grid: Grid,
        fields: Sequence[str],
        channels: int = 128,
        azimuth_step: float = 0.140625,
        height_step: float = 0.1,
    ) -> None:
        super().__init__()
        require_count("encoder.channels", channels, most=1024)
        grid.require_stride(COARSEST_STRIDE)
        self.grid = grid
        first, last = _azimuths(grid)
        self.cylinder_range = (first, grid.range[2], 0.0, last, grid.range[5], 0.0)
        self.cylinder_shape = (
            _cells("height_step", grid.range[5] - grid.range[2], height_step),
            _cells("azimuth_step", math.degrees(last - first), azimuth_step),
        )
        views = ("birds_eye", "cylinder")
        self.feature_names = [*map("_".join, product(views, STATISTICS)), *fields[3:]]
        self.embed = PointLayer(len(self.feature_names), channels)
        self.views = nn.ModuleList(ViewNet(channels) for _ in views)
        self.pointwise = PointLayer(channels, channels)
        self.fuse = PointLayer(3 * channels, channels)
        self.outputs = (Level(channels, 1),)

    def forward(self, points: Tensor, frames: Tensor, batch_size: int) -> tuple[SparseMap]:
        shape = self.grid.height, self.grid.width
        inside = self.grid.cells(points) >= 0
        points = torch.where(inside[:, None], points, 0)
        x, y, z = points[:, :3].unbind(1)
        radius = (x * x + y * y).sqrt()
        around = torch.stack([_azimuth(x, y, radius), z, radius], 1)
        projections = [
            Projection.of(points[:, :3], inside, frames, self.grid.range, (batch_size, *shape)),
            Projection.of(
                around, inside, frames, self.cylinder_range, (batch_size, *self.cylinder_shape)
            ),
        ]
        pillars, counts = projections[0].groups, inside.to(points.dtype)
        rows = torch.cat([*(view.statistics() for view in projections), points[:, 3:]], 1)
        with torch.autocast(points.device.type, enabled=False):  # bf16 would round coordinates
            rows = self.embed(kept_only(pillars, rows), counts)
        parts = [net(rows, view) for net, view in zip(self.views, projections, strict=True)]
        with torch.autocast(points.device.type, enabled=False):
            rows = self.fuse(torch.cat([*parts, self.pointwise(rows, counts)], 1), counts)
        return (SparseMap(maxima(pillars, rows)[:-1], pillars.cells, (batch_size, *shape)),)

    def named_axes(self) -> dict[str, tuple[int, list[str]]]:
        return {"embed.linear.weight": (1, self.feature_names)}


def _azimuth(x: Tensor, y: Tensor, radius: Tensor) -> Tensor:
    """atan2, in operations that all runtimes round alike. Their own versions differ in the last
    bit, which is enough to move a point to another cell."""
    tangent = y / (radius + x.abs()).clamp(min=1e-12)  # of half the angle from the x axis
    for _ in range(2):
        tangent = tangent / (1 + (1 + tangent * tangent).sqrt())
    square = tangent * tangent
    angle = 8 * tangent * (1 - square * (1 / 3 - square * (1 / 5 - square * (1 / 7))))
    return torch.where(x < 0, torch.where(y < 0, -math.pi, math.pi) - angle, angle)


def _azimuths(grid: Grid) -> tuple[float, float]:
    """The span in which the sensor sees the grid: all round, unless it lies ahead."""
    if grid.range[0] < 0:
        return -math.pi, math.pi
    corners = [math.atan2(y, x) for x, y in product(grid.range[::3], grid.range[1::3])]
    return min(corners), max(corners)


def _cells(key: str, extent: float, step: float) -> int:
    if not step * MAX_CELLS_PER_SIDE >= extent:
        raise InputError(f"encoder.{key}={step} must give 1 to {MAX_CELLS_PER_SIDE} cells.")
    return max(round(extent / step / COARSEST_STRIDE), 1) * COARSEST_STRIDE
