from itertools import permutations

import numpy as np
import pytest

from pillars.geometry.assignment import cheapest_matching


@pytest.mark.parametrize("seed", range(20))
def test_no_other_matching_is_cheaper(seed):
    random = np.random.default_rng(seed)
    costs = np.minimum(random.normal(size=random.integers(0, 6, 2)), 0)
    rows = cheapest_matching(costs)
    pairs = [(row, column) for column, row in enumerate(rows) if row >= 0]
    square = np.pad(costs, [(0, 5 - side) for side in costs.shape])
    least = min(square[range(5), order].sum() for order in permutations(range(5)))
    assert sum(costs[pair] for pair in pairs) == pytest.approx(least)
    assert len({row for row, _ in pairs}) == len(pairs) and all(costs[pair] for pair in pairs)
