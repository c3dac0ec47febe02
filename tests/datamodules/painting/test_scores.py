import numpy as np
import pytest
import torch

from pillars.datamodules.painting import point_scores
from pillars.errors import InputError
from pillars.geometry.camera import Camera

CLASSES = ["background", "car", "cyclist"]
# Looks along +x: column 4 - 4y/x, row 2 - 4z/x.
AHEAD = Camera(np.array([[4.0, -4, 0, 0], [2, 0, -4, 0], [1, 0, 0, 0]]), (8, 4))
POINTS = np.array([[2, 1, 0.5], [2, -1, -0.5], [-2, -1, -0.5], [0, 0, 0], [1, 5, 0]], np.float32)
NUMBERS = np.zeros((4, 8), np.uint8)
NUMBERS[:2, :4], NUMBERS[2:, 4:] = 1, 2
ONE_HOT = np.eye(3, dtype=np.float32)[NUMBERS]


@pytest.mark.parametrize(
    "scores",
    [
        NUMBERS,
        NUMBERS[::2, ::4],
        torch.from_numpy(NUMBERS).long()[None],
        ONE_HOT,
        ONE_HOT.astype(bool),
        ONE_HOT.astype(np.uint8),
        ONE_HOT.astype(np.uint8) * 255,
        torch.from_numpy(ONE_HOT).permute(2, 0, 1)[None].bfloat16().requires_grad_(),
    ],
)
def test_every_form_of_a_map_paints_alike_and_only_what_is_in_view(scores):
    expected = [[0, 1, 0], [0, 0, 1], [0, 0, 0], [0, 0, 0], [0, 0, 0]]
    assert point_scores(POINTS, [(AHEAD, scores)], CLASSES).tolist() == expected


def test_cameras_that_share_a_point_are_averaged():
    views = [(AHEAD, NUMBERS), (AHEAD, 0 * NUMBERS)]
    assert point_scores(POINTS[:1], views, CLASSES).tolist() == [[0.5, 0.5, 0]]


def test_a_bicycle_is_a_cyclist_only_near_a_rider():
    channels = ["background", "rider", "bicycle", "car", "car"]
    points = np.array([[2, 0.4, 0], [2, -0.4, 0], [4, -0.8, 0], [2, -1.6, 0]], np.float32)
    numbers = np.array([[0, 0, 0, 1, 2, 0, 0, 4]])
    painted = point_scores(points, [(AHEAD, numbers)], CLASSES, channels)
    assert painted.tolist() == [[0, 0, 1], [0, 0, 1], [1, 0, 0], [0, 1, 0]]


@pytest.mark.parametrize(
    ("scores", "channels", "message"),
    [
        (ONE_HOT * 7 - 2, None, "softmax"),
        (ONE_HOT * np.nan, None, "from 0 to 1"),
        (ONE_HOT[..., :2], None, r"not \(H, W, 3\)"),
        (NUMBERS + 11, None, "class number 12"),
        (NUMBERS.astype(float), None, "neither scores nor class numbers"),
        ({"out": ONE_HOT}, None, "neither scores nor class numbers"),
        (NUMBERS, ["background", "cars", "cyclist"], "Did you mean car"),
    ],
)
def test_a_map_that_would_paint_wrongly_is_refused(scores, channels, message):
    with pytest.raises(InputError, match=message):
        point_scores(POINTS, [(AHEAD, scores)], CLASSES, channels)
