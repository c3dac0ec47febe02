"""The Hungarian method. A pair may match if its cost is negative, and a row may stay unmatched."""

import numpy as np

from pillars.cpu.kernel import kernel


@kernel
def cheapest_matching(costs: np.ndarray) -> np.ndarray:
    """(R, C) costs, 0 where a pair cannot match -> (C,) each column's row, or -1."""
    rows, width = costs.shape
    # One spare column per row stands for leaving it unmatched.
    owners = np.full(width + rows + 1, -1)
    row_prices, prices = np.zeros(rows), np.zeros(width + rows + 1)
    for row in range(rows):
        add_row(row, costs, owners, row_prices, prices)
    return owners[:width]


@kernel
def add_row(
    row: int, costs: np.ndarray, owners: np.ndarray, row_prices: np.ndarray, prices: np.ndarray
) -> None:
    """Find the cheapest alternating path from `row` to a free column, and flip it. The last
    entry of `owners` is where the path starts."""
    width, root = costs.shape[1], len(owners) - 1
    slack, came_from = np.full(root, np.inf), np.full(root, root)
    visited = np.zeros(root + 1, np.bool_)
    column, owners[root] = root, row
    while owners[column] >= 0:
        visited[column] = True
        owner, step, nearest = owners[column], np.inf, -1
        for other in range(root):
            if visited[other]:
                continue
            if other == width + owner or (other < width and costs[owner, other]):
                cost = costs[owner, other] if other < width else 0.0
                reduced = cost - row_prices[owner] - prices[other]
                if reduced < slack[other]:
                    slack[other], came_from[other] = reduced, column
            if slack[other] < step:
                step, nearest = slack[other], other
        for other in range(root + 1):
            if visited[other]:
                row_prices[owners[other]] += step
                prices[other] -= step
            else:
                slack[other] -= step
        column = nearest
    while column != root:
        owners[column] = owners[came_from[column]]
        column = came_from[column]
