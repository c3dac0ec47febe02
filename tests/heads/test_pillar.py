import numpy as np
import pytest
import torch

from pillars import Objects
from pillars.geometry import footprint_corners
from pillars.heads import FootprintAssigner, PillarHead
from pillars.heads.pillar import PillarOutputs
from pillars.stages import Level
from tests.helpers import CLASSES, GRID, assert_same_boxes, batch_of, cloud

shapely = pytest.importorskip("shapely")


def head_of(stride=1, **settings):
    return PillarHead([Level(4, stride)], GRID, CLASSES, **settings)


def test_the_positives_are_the_cells_that_shapely_finds_under_each_box():
    random, priors = np.random.default_rng(0), head_of().priors
    centres = priors.boxes(torch.arange(0, priors.per_frame, 3)).numpy()[:, :2]
    for label in [0, 1, 2] * 10:
        box = random.uniform([-4, -6.4, -1, 1.5, 1.5, 1, -4], [15.2, 6.4, 0, 12, 3, 2, 4])
        batch = batch_of(cloud(1), (cloud(1), Objects.of([box], [label])))
        found = FootprintAssigner()(priors, batch).positives
        inside = shapely.contains_xy(shapely.Polygon(footprint_corners(box[None])[0]), centres)
        assert found.tolist() == (priors.per_frame + 3 * np.flatnonzero(inside) + label).tolist()


def test_a_tiny_box_gets_a_cell_and_a_contested_cell_goes_to_the_nearer_box():
    priors = head_of(stride=4).priors  # centres at x = 0, 1.6, 3.2 and y = 0.8
    boxes = [[0.3, 0.8, 0, 3, 1, 1, 0], [2.7, 0.8, 0, 3, 1, 1, 0], [7.5, 0.2, 0, 0.1, 0.1, 1, 0]]
    matches = FootprintAssigner()(priors, batch_of((cloud(1), Objects.of(boxes, [0, 0, 1]))))
    np.testing.assert_allclose(priors.boxes(matches.positives)[:, 0], [0, 1.6, 3.2, 8], atol=1e-5)
    assert matches.boxes.tolist() == [0, 1, 1, 2]


def test_outputs_that_minimise_the_loss_decode_to_the_boxes_with_their_direction():
    torch.manual_seed(0)
    head = head_of(stride=2, velocity=True, channels=36, nms={"score_threshold": 0.5})
    head.values.weight.data = torch.eye(33, 36)
    boxes = [[2, 1, -1, 4.2, 1.7, 1.4, 2.9], [9, -3, -0.5, 1.9, 0.5, 1.8, -0.3]]
    batch = batch_of(cloud(1), (cloud(1), Objects.of(boxes, [0, 2], [[1, -2], [0, 0.5]])))
    free = [torch.full((2, 384, 3), -3.0).requires_grad_(), torch.zeros(768, 36).requires_grad_()]
    optimizer = torch.optim.Adam(free, 0.2)
    for _ in range(120):
        optimizer.zero_grad()
        sum(head.loss(PillarOutputs(*free), batch).values()).backward()
        optimizer.step()
    empty, found = head.decode(PillarOutputs(*free)).detections("abc")
    found = found.take(found.labels.argsort())
    assert len(empty) == 0 and found.labels.tolist() == [0, 2]
    assert_same_boxes(found.boxes, boxes, 0.02)
    np.testing.assert_allclose(found.velocity, [[1, -2], [0, 0.5]], atol=0.02)
