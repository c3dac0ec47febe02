import numpy as np
import pytest

from pillars import Detections, InputError
from pillars.export.checking import FP32, require_same_boxes


def row_of(*boxes):
    """Boxes 1.5 m long, from their (x, score)."""
    xs, scores = np.array(boxes).T
    rows = np.array([[x, 0, 0, 1.5, 1, 1, 0] for x in xs])
    return Detections(rows, scores, np.zeros(len(xs), int), ("Car",))


def compare(ours, theirs):
    return require_same_boxes("a cloud", row_of(*ours), row_of(*theirs), 0.1, FP32)


def test_a_tie_accounts_for_the_boxes_that_its_winner_suppresses_and_for_no_other():
    ours, theirs = [(0, 0.5), (10, 0.5), (2, 0.4)], [(1, 0.5), (10, 0.5), (3, 0.3)]
    assert compare(ours, theirs) == 0
    for wrong in ([*theirs, (20, 0.3)], [(1, 0.5), (10, 0.5), (3, 0.45)]):
        with pytest.raises(InputError, match="differ"):
            compare(ours, wrong)


def test_the_same_chain_without_a_tie_is_a_mismatch():
    with pytest.raises(InputError, match="differ"):
        compare([(0, 0.5), (10, 0.6), (2, 0.4)], [(1, 0.5), (10, 0.6), (3, 0.3)])
