"""Sorting a batch's points into pillars, with the paper's caps as an option."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pillars.errors import require_choice, require_count
from pillars.grid import Grid

_PRIME = 2**31 - 1  # above any point's position in its frame


@dataclass(frozen=True, eq=False)
class Pillars:
    """P occupied pillars. One more, the dump, takes the points that are left out."""

    cells: Tensor  # (P,) positions in the flattened (B, H, W)
    of_point: Tensor  # (N,) from 0 to P
    kept: Tensor  # (N,) whether the point is in a real pillar
    capped: Tensor  # () how many points in range the caps dropped

    def sum(self, values: Tensor) -> Tensor:
        """(N, C) per point -> (P + 1, C)."""
        totals = values.new_zeros(len(self.cells) + 1, values.shape[1])
        return totals.scatter_add_(0, self.of_point[:, None].expand_as(values), values)


@dataclass(frozen=True)
class Caps:
    """Limits per pillar and per frame. `rule` says which points stay:

    first: those that come first in the cloud.
    stop: as `first`, but reading ends at the point that would open one pillar too many.
    random: as `first` after a fixed shuffle, so a cloud always gives the same result.
    """

    points: int | None = None
    pillars: int | None = None
    rule: str = "random"

    def __post_init__(self) -> None:
        require_choice("encoder.cap_rule", self.rule, ("random", "first", "stop"))
        for key, cap in (("max_points", self.points), ("max_pillars", self.pillars)):
            if cap is not None:
                require_count(f"encoder.{key}", cap)

    def allowed(self, cells: Tensor, frames: Tensor, size: int, per_frame: int) -> Tensor:
        """(N,) batch-wide cells, the dump being the last -> (N,) which points stay."""
        allowed = torch.ones_like(cells, dtype=torch.bool)
        if self.points is None and self.pillars is None:
            return allowed
        position = torch.arange(len(cells), device=cells.device)
        arrival = position - torch.searchsorted(frames, frames)
        if self.rule == "random":
            arrival = _shuffled(arrival)
        if self.pillars is not None and self.pillars < per_frame:
            opened = cells.new_full((size * per_frame + 1,), _PRIME)
            opened.scatter_reduce_(0, cells, arrival, "amin")
            earliest = opened[:-1].view(size, -1).topk(self.pillars + 1, largest=False).values
            allowed &= (arrival if self.rule == "stop" else opened[cells]) < earliest[frames, -1]
        if self.points is not None:
            order = (cells * _PRIME + arrival).argsort()
            slots = position - torch.searchsorted(cells[order], cells[order])
            allowed &= slots.scatter(0, order, slots) < self.points
        return allowed


def group_points(points: Tensor, frames: Tensor, size: int, grid: Grid, caps: Caps) -> Pillars:
    """(N, D) points, and the (N,) frame of each among `size` -> their pillars."""
    per_frame = grid.height * grid.width
    dump = size * per_frame
    cells = grid.cells(points)
    in_range = cells >= 0
    cells = torch.where(in_range, cells + frames * per_frame, dump)
    kept = in_range & caps.allowed(cells, frames, size, per_frame)
    cells = torch.where(kept, cells, dump)
    occupied = torch.zeros(dump + 1, dtype=torch.bool, device=points.device)
    occupied.index_fill_(0, cells, True)[dump] = True
    of_point = occupied.cumsum(0)[cells] - 1
    return Pillars(occupied[:dump].nonzero()[:, 0], of_point, kept, (in_range & ~kept).sum())


def _shuffled(position: Tensor) -> Tensor:
    """A fixed permutation: fifth powers are distinct modulo this prime."""
    value = (position + 1) * 1_103_515_245 % _PRIME
    square = value * value % _PRIME
    return square * square % _PRIME * value % _PRIME
