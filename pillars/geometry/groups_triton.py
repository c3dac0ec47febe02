"""Each group's maximum as a Triton kernel. torch's own tries an atomic swap for every value, so
the rows of a large group, such as a graph's padding, wait for each other."""

import triton
import triton.language as tl
from torch import Tensor

_VALUES = 1024  # of one program


def scatter_max(values: Tensor, groups: Tensor, count: int, floor: float) -> Tensor:
    """See `groups.scatter_max`."""
    size, width = values.shape
    maxima = values.new_full((count, width), floor)
    if values.numel():
        programs = triton.cdiv(size * width, _VALUES)
        lift[(programs,)](values.contiguous(), groups.contiguous(), maxima, size, width, _VALUES)
    return maxima


@triton.jit
def lift(values, groups, maxima, size, width: tl.constexpr, block: tl.constexpr):
    place = tl.program_id(0).to(tl.int64) * block + tl.arange(0, block)
    row, column = place // width, place % width
    target = maxima + tl.load(groups + row, row < size, 0) * width + column
    value = tl.load(values + place, row < size)
    # A maximum only rises, so a stale reading costs no more than a needless atomic.
    higher = (row < size) & ~(value <= tl.load(target, row < size, cache_modifier=".cg"))
    tl.atomic_max(target, value, higher, sem="relaxed")
