import numpy as np
import pytest

from pillars import Detections, Objects
from pillars.metrics import LidarMetric
from tests.helpers import CLASSES

NAMES = ("Car", "Pedestrian", "Cyclist")


def boxes(xs):
    return np.array([[x, 0, 0, 4, 2, 1, 0] for x in xs], float).reshape(-1, 7)


def scored(label, truth, found):
    metric = LidarMetric(CLASSES)
    detections = Detections(
        boxes(found), np.linspace(0.9, 0.5, len(found)), np.full(len(found), label), NAMES
    )
    for _ in range(2):  # a frame that comes twice counts once
        metric.update(Objects.of(boxes(truth), [label] * len(truth)), detections, frame=7)
    return metric.compute()


@pytest.mark.parametrize(
    ("label", "truth", "found", "expected"),
    [
        (0, [0, 10], [0, 10], 1),
        (0, [0, 10], [0], 0.5),
        (0, [0, 10], [0, 0, 10], (1 + 2 / 3) / 2),
        (0, [0], [2], 0),  # IoU 1/3 is too little for a car
        (1, [0], [2], 1),
        (0, [0], [], 0),
        (0, [], [0], 0),
    ],
)
def test_average_precision(label, truth, found, expected):
    scores = scored(label, truth, found)
    assert (scores["mAP"], scores["frames"]) == (pytest.approx(expected), 1)
