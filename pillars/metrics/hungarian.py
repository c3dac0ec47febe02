"""Waymo's matching: the most total IoU, at every score cut-off.

The Hungarian method adds one row at a time and is optimal after each. Adding detections by
falling score therefore gives every cut-off's matching for the price of one.
"""

import math

import numpy as np

from pillars.cpu.kernel import kernel
from pillars.geometry.assignment import add_row
from pillars.geometry.kernels import box_iou

_LEAST_SIDE = 1e-2  # smaller boxes overlap nothing


@kernel
def count_matches(
    truth: np.ndarray,
    easy: np.ndarray,
    truth_starts: np.ndarray,
    found: np.ndarray,
    last_cuts: np.ndarray,
    punishable: np.ndarray,
    found_starts: np.ndarray,
    least_iou: float,
    cuts: int,
) -> np.ndarray:
    """(4, cuts) what each cut-off adds to the next higher one: hits, their heading accuracy,
    false alarms, and hits on easy labels. `last_cuts` is the highest that a detection passes."""
    gains = np.zeros((4, cuts))
    for row in range(len(found)):
        gains[2, last_cuts[row]] += punishable[row]
    for frame in range(len(truth_starts) - 1):
        first, stop = truth_starts[frame], truth_starts[frame + 1]
        rows, costs = _candidates(
            truth[first:stop],
            found,
            last_cuts,
            found_starts[frame],
            found_starts[frame + 1],
            least_iou,
        )
        # One spare column per detection stands for leaving it unmatched.
        columns = stop - first + len(rows)
        owners, before = np.full(columns + 1, -1), np.full(stop - first, -1)
        row_prices, column_prices = np.zeros(len(rows)), np.zeros(columns + 1)
        for added in range(len(rows)):
            add_row(added, costs, owners, row_prices, column_prices)
            cut = last_cuts[rows[added]]
            for column in range(stop - first):
                now = (
                    owners[column] if owners[column] >= 0 and costs[owners[column], column] else -1
                )
                if now == before[column]:
                    continue
                for owner, sign in ((before[column], -1), (now, 1)):
                    if owner >= 0:
                        turn = found[rows[owner], 6] - truth[first + column, 6]
                        gains[0, cut] += sign
                        gains[1, cut] += sign * abs(turn % (2 * math.pi) / math.pi - 1)
                        gains[2, cut] -= sign * punishable[rows[owner]]
                        gains[3, cut] += sign * easy[first + column]
                before[column] = now
    return gains


@kernel
def _candidates(
    truth: np.ndarray, found: np.ndarray, last_cuts: np.ndarray, start: int, stop: int, least: float
) -> tuple[np.ndarray, np.ndarray]:
    """The (R,) detections that can match, by falling score, and their (R, labels) negated IoU in
    millionths; 0 where it is too low."""
    rows, costs = np.empty(stop - start, np.int64), np.zeros((stop - start, len(truth)))
    count = 0
    for row in start + np.argsort(-last_cuts[start:stop], kind="mergesort"):
        box, any_match = found[row], False
        for column in range(len(truth)):
            other = truth[column]
            iou = np.float32(box_iou(box, other, True))
            if iou >= np.float32(least) and min(box[3:6].min(), other[3:6].min()) > _LEAST_SIDE:
                costs[count, column], any_match = -round(iou * 1e6), True
        rows[count] = row
        count += any_match
    return rows[:count], costs[:count]
