"""Where on the grid the anchors stand."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from pillars.errors import InputError
from pillars.grid import Grid

_MOST_SHIFT = 0.02  # of the area's diagonal; published configs differ from their grids by less


@dataclass(frozen=True)
class Placement:
    """The anchors stand in the cell centres of an `area`, by default the grid's, or else are
    spread from edge to edge of it. `shapes` replace the classes' own."""

    area: Sequence[float] | None = None  # x, y minimum, then maximum
    to_edges: bool = False
    shapes: Sequence[Sequence[float]] | None = None  # centre z, length, width, height

    def __post_init__(self) -> None:
        if self.area is not None and len(self.area) != 4:
            raise InputError("head.anchor_range must be [x_min, y_min, x_max, y_max].")
        if any(len(shape) != 4 or min(shape[1:]) <= 0 for shape in self.shapes or ()):
            raise InputError("Each of head.anchors must be [z, length, width, height].")

    def centres(self, grid: Grid, stride: int) -> list[Tensor]:
        """Along x, and along y."""
        covered = [*grid.range[:2], *grid.range[3:5]]
        x0, y0, x1, y1 = area = self.area or covered
        if math.dist(area, covered) > _MOST_SHIFT * math.hypot(x1 - x0, y1 - y0):
            raise InputError(
                f"head.anchor_range={list(area)} is far from the grid's {covered}, so no anchor"
                " would stand on its own cell. With another grid, set head.anchor_range=null."
            )
        spread = torch.linspace if self.to_edges else _cell_centres
        return [spread(x0, x1, grid.width // stride), spread(y0, y1, grid.height // stride)]


def _cell_centres(low: float, high: float, count: int) -> Tensor:
    # Rounding decides which of several equally good anchors is a box's best. These are the
    # operations that give mmdetection3d's choice.
    edges = torch.linspace(low, high, count + 1)
    return edges[:-1] + (edges[1] - edges[0]) / 2
