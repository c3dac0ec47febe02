import math
from types import SimpleNamespace

import numpy as np
import pytest

from pillars import Frame, Objects
from pillars.datamodules.augmentation import (
    Flip,
    JitterBoxes,
    Moment,
    Rotate,
    Scale,
    Slope,
    Translate,
)
from pillars.geometry import points_in_boxes
from pillars.geometry.kernels import footprint_ious
from tests.helpers import cloud


def frame():
    boxes = np.array(
        [[5, 2, -1, 4, 2, 1.5, 0.4], [5.5, -0.2, -1, 4, 2, 1.5, 0.4], [11, -4, -1, 1, 1, 2, -2]]
    )
    heading = np.column_stack([np.cos(boxes[:, 6]), np.sin(boxes[:, 6])])
    return Frame("", cloud(6000), Objects.of(boxes, [0, 0, 1], 3 * heading))


@pytest.mark.parametrize(
    "augment", [Flip(["x", "y"]), Rotate(3), Scale(), Translate(), JitterBoxes()]
)
@pytest.mark.parametrize("seed", range(4))
def test_objects_keep_their_points_their_course_and_their_distance(augment, seed):
    before = frame()
    after = augment(before, Moment(np.random.default_rng(seed)))
    assert np.array_equal(before.points, frame().points) and np.array_equal(
        before.objects.boxes, frame().objects.boxes
    )
    own, now = (points_in_boxes(f.points, f.objects.boxes) for f in (before, after))
    assert own.any(1).all() and now[own].all()
    boxes, velocity = after.objects.boxes, after.objects.velocity
    np.testing.assert_allclose(np.cos(np.arctan2(*velocity.T[::-1]) - boxes[:, 6]), 1, atol=1e-5)
    assert np.count_nonzero(footprint_ious(boxes, boxes)) == 3
    assert (
        len(augment(Frame("", cloud(0), Objects.of()), Moment(np.random.default_rng(seed))).points)
        == 0
    )


def test_velocity_turns_and_scales():
    highest = Moment(SimpleNamespace(uniform=lambda low, high: high))
    moving = Frame("", cloud(0), Objects.of([[1, 1, 1, 1, 1, 1, 0]], [0], [[1, 0]]))
    turned = Scale(high=1.05)(Rotate(math.pi / 2)(moving, highest), highest)
    np.testing.assert_allclose(turned.objects.velocity, [[0, 1.05]], atol=1e-6)


def test_a_slope_is_one_plane_under_points_and_boxes():
    before = frame()
    after = Slope(0.05, 0.5)(before, Moment(np.random.default_rng(0)))
    old, new = (np.concatenate([f.points[:, :3], f.objects.boxes[:, :3]]) for f in (before, after))
    plane = np.column_stack([old[:, :2], np.ones(len(old))])
    terms = np.linalg.lstsq(plane, new[:, 2] - old[:, 2])[0]
    assert (terms != 0).all() and np.array_equal(old[:, :2], new[:, :2])
    np.testing.assert_allclose(plane @ terms, new[:, 2] - old[:, 2], atol=1e-5)
