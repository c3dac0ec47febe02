import math

import pytest
import torch

from pillars.heads.selection import Selection
from pillars.heads.voting import voted
from tests.helpers import CLASSES

CAR = torch.tensor([10, 2, -1, 4, 1.6, 1.5, 3.1, 5, 0])


def car(**changes):
    names = ["x", "y", "z", "length", "width", "height", "yaw", "vx", "vy"]
    return CAR + torch.tensor([changes.get(name, 0.0) for name in names])


def selected(boxes, scores, **settings):
    scores = torch.tensor(scores).view(1, len(boxes), -1)
    select = Selection(vote=True, **settings)
    slots = select(torch.stack(boxes)[None], scores, range(scores.shape[2]), CLASSES)
    return slots.boxes[slots.filled]


def test_candidates_on_both_sides_are_averaged_across_a_half_turn_of_the_angle():
    boxes = [car(length=0.3, z=0.3), car(x=0.2, yaw=0.1 - 2 * math.pi), car(x=-0.2, yaw=-0.1)]
    (box,) = selected(boxes, [0.8, 0.79, 0.79])
    assert box[[0, 1, 4, 5, 6, 7]] == pytest.approx(CAR[[0, 1, 4, 5, 6, 7]], abs=1e-5)
    assert 4.1 < box[3] < 4.13 and -0.9 < box[2] < -0.87


def test_the_majority_chooses_the_front():
    (box,) = selected([car(), car(yaw=-math.pi), car(yaw=-math.pi)], [0.8, 0.7, 0.7])
    assert box == pytest.approx(car(yaw=-math.pi), abs=1e-5)


@pytest.mark.parametrize(
    ("other", "scores"),
    [
        (car(y=0.9), [0.8, 0, 0.7, 0]),
        (car(x=0.2, yaw=1.5), [0.8, 0, 0.7, 0]),
        (car(x=0.2), [0.8, 0, 0, 0.7]),
        (car(x=0.2), [0.8, 0, 0.09, 0]),
        (car(x=math.nan), [0.8, 0, 0.7, 0]),
    ],
    ids=["beside", "crosswise", "another class", "weak", "not finite"],
)
def test_who_has_no_vote(other, scores):
    assert selected([car(), other], scores, score_threshold=0.05)[0] == pytest.approx(CAR, abs=1e-5)


def test_the_score_threshold_moves_no_box():
    boxes, scores = [car(), car(x=0.4)], [0.8, 0.4]
    low, high = (selected(boxes, scores, score_threshold=least) for least in (0.0, 0.7))
    assert torch.equal(low, high) and low[0, 0] > 10.03


def test_votes_turn_with_the_scene():
    random = torch.Generator().manual_seed(0)
    boxes = CAR[:7] + 0.2 * torch.randn(2, 30, 7, generator=random)
    scores, columns = torch.rand(2, 30, 2, generator=random), torch.tensor([[0, 1], [1, 1]])

    def turned(boxes):
        x, y, *sizes, yaw = boxes.unbind(2)
        return torch.stack([-y, x, *sizes, (yaw + 1.5 * math.pi) % (2 * math.pi) - math.pi], 2)

    expected = turned(voted(boxes[:, :2], columns, boxes, scores)[0])
    assert voted(turned(boxes[:, :2]), columns, turned(boxes), scores)[0] == pytest.approx(
        expected, abs=1e-4
    )


def test_a_box_whose_voters_disagree_scores_less_and_may_fall_below_the_threshold():
    def score(shift, threshold=0.1):
        boxes, scores = (
            torch.stack([car(yaw=-3.1), car(x=shift, yaw=-3.1)])[None],
            torch.full((1, 2, 1), 0.8),
        )
        return Selection(vote=True, score_threshold=threshold)(
            boxes, scores, [0], CLASSES
        ).scores.max()

    assert score(0) == pytest.approx(0.8)
    assert score(1) == pytest.approx(
        0.8 * (11 / 12) ** 2
    )  # overlaps of 1 and 0.75, weighted 2 to 1
    assert score(1, threshold=0.7) == 0


def test_a_frame_with_no_box_has_nothing_to_vote_on():
    assert not len(selected([car(), car(x=0.2)], [0.05, 0.02]))
