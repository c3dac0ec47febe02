"""The paper's limits on a pillar's points and a frame's pillars."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pillars.cpu.jit import has_fixed_shapes, is_exporting, use_cpu_kernel
from pillars.cpu.kernel import kernel
from pillars.errors import require_choice, require_count

_PRIME = 2**31 - 1  # above any point's position in its frame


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

    def allowed(self, cells: Tensor, frames: Tensor, batch_size: int, per_frame: int) -> Tensor:
        """(N,) batch-wide cells, the dump being the last -> (N,) which points stay."""
        allowed = torch.ones_like(cells, dtype=torch.bool)
        if self.points is None and self.pillars is None:
            return allowed
        position = torch.arange(cells.shape[0], device=cells.device)
        arrival = position
        if self.rule == "random":
            arrival = _shuffled(position - _starts(frames, batch_size)[frames])
        if use_cpu_kernel(cells):
            order = (frames * _PRIME + arrival).argsort() if self.rule == "random" else position
            limits = self.points or _PRIME, self.pillars or _PRIME, self.rule == "stop"
            return torch.from_numpy(
                _admit(cells.numpy(), order.numpy(), batch_size, per_frame, *limits)
            )
        any_length = is_exporting() and not has_fixed_shapes()
        latest = _PRIME if self.rule == "random" or any_length else cells.shape[0]
        most_pillars = per_frame if any_length else min(per_frame, cells.shape[0])
        if self.pillars is not None and self.pillars < most_pillars:
            opened = cells.new_full((batch_size * per_frame + 1,), _PRIME)
            opened = opened.scatter_reduce(0, cells, arrival, "amin")[cells]
            opens = (opened == arrival) & (cells < batch_size * per_frame)
            ends = _closing_times(
                frames, batch_size, torch.where(opens, arrival, _PRIME), self.pillars, latest
            )
            allowed = (arrival if self.rule == "stop" else opened) < ends
        if self.points is not None:
            ends = _closing_times(
                occupied_ranks(cells, batch_size * per_frame),
                cells.shape[0],
                arrival,
                self.points,
                latest,
            )
            allowed = allowed & (arrival < ends)
        return allowed


def occupied_ranks(cells: Tensor, dump: int) -> Tensor:
    """(N,) each point's place among the occupied cells."""
    return cells.new_zeros(dump + 1).scatter(0, cells, 1).cumsum(0)[cells] - 1


def _closing_times(groups: Tensor, count: int, arrival: Tensor, cap: int, latest: int) -> Tensor:
    """(N,) members of `count` groups -> (N,) when the first one too many arrives in each one's, or
    else a time from `latest` on."""
    if is_exporting():
        return _bit_by_bit(groups, count, arrival, cap, latest)
    span = latest + 1
    dtype = torch.int32 if (count + 1) * span < _PRIME else torch.long  # half the passes of a sort
    firsts = (groups * span).to(dtype)
    keys = (firsts + arrival.clamp(max=latest).to(dtype)).sort().values
    beyond = F.pad(keys, (0, cap), value=count * span)[torch.searchsorted(keys, firsts) + cap]
    return (beyond - firsts).clamp(max=latest)


def _bit_by_bit(groups: Tensor, count: int, arrival: Tensor, cap: int, latest: int) -> Tensor:
    """`_closing_times` for other runtimes: TensorRT has no long sort."""
    ends = groups.new_zeros(count)
    for bit in reversed(range(latest.bit_length())):
        earlier = arrival < ends.gather(0, groups) + 2**bit
        arrived = torch.zeros_like(ends).scatter_add(0, groups, earlier.long())
        ends = torch.where(arrived <= cap, ends + 2**bit, ends)
    return ends.gather(0, groups)


def _starts(groups: Tensor, count: int) -> Tensor:
    """(count,) where each group would start, were the (N,) members sorted by group."""
    sizes = groups.new_zeros(count).scatter_add(0, groups, torch.ones_like(groups))
    return sizes.cumsum(0) - sizes


def _shuffled(position: Tensor) -> Tensor:
    """A fixed permutation: fifth powers are distinct modulo this prime."""
    value = (position + 1) * 1_103_515_245 % _PRIME
    square = value * value % _PRIME
    return square * square % _PRIME * value % _PRIME


@kernel
def _admit(
    cells: np.ndarray,
    order: np.ndarray,
    batch_size: int,
    per_frame: int,
    max_points: int,
    max_pillars: int,
    stop: bool,
) -> np.ndarray:
    """`Caps.allowed`, point by point in their `order` of arrival."""
    allowed = np.zeros(len(cells), np.bool_)
    held, opened = np.zeros(batch_size * per_frame, np.int32), np.zeros(batch_size, np.int64)
    for point in order:
        cell = cells[point]
        if cell == len(held):
            continue
        frame = cell // per_frame
        opened[frame] += held[cell] == 0
        if held[cell] < max_points and (opened[frame] <= max_pillars or (held[cell] and not stop)):
            held[cell] += 1
            allowed[point] = True
    return allowed
