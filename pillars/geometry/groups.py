"""Reductions over groups of rows, such as the points of each pillar."""

from torch import Tensor


def scatter_max(values: Tensor, groups: Tensor, count: int, floor: float = 0) -> Tensor:
    """(N, ...) values and their (N,) groups -> (count, ...) maxima, each at least `floor`."""
    index = groups.view(-1, *[1] * (values.ndim - 1)).expand_as(values)
    maxima = values.new_full((count, *values.shape[1:]), floor)
    return maxima.scatter_reduce(0, index, values, "amax")
