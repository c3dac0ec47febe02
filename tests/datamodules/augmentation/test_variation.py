import numpy as np
import pytest

from pillars import InputError, Objects
from pillars.datamodules.augmentation.variation import Variation
from pillars.geometry import footprint_corners


def objects(count=200):
    random = np.random.default_rng(0)
    boxes = random.uniform([-30, -30, -2, 1, 1, 1, -3], [30, 30, 0, 5, 2, 2, 3], (count, 7))
    return Objects.of(
        boxes, [0] * count, np.column_stack([np.cos(boxes[:, 6]), np.sin(boxes[:, 6])])
    )


def test_the_maps_take_each_corner_to_a_corner_and_velocity_follows_the_heading():
    before = objects()
    after, maps = Variation(["x", "y"], 0.5, 0.2)(before, np.random.default_rng(1))
    corners = footprint_corners(before.boxes) - before.boxes[:, None, :2]
    moved = corners @ maps[:, :2, :2].swapaxes(1, 2) + after.boxes[:, None, :2]
    gaps = np.linalg.norm(moved[:, :, None] - footprint_corners(after.boxes)[:, None], axis=3)
    assert gaps.min(2).max() < 1e-4 and gaps.min(1).max() < 1e-4
    np.testing.assert_allclose(maps[:, 2, 2] * before.boxes[:, 5], after.boxes[:, 5], atol=1e-5)
    np.testing.assert_allclose(np.arctan2(*after.velocity.T[::-1]), after.boxes[:, 6], atol=1e-5)


def test_an_object_keeps_its_range_its_bottom_and_the_side_that_it_shows():
    before = objects()
    after, maps = Variation(["y"], 0.5, 0.2)(before, np.random.default_rng(1))

    def facts(boxes):
        x, y, z, _, _, height, yaw = boxes.T
        return np.hypot(x, y), z - height / 2, np.cos(yaw - np.arctan2(y, x))

    np.testing.assert_allclose(facts(after.boxes), facts(before.boxes), atol=1e-4)
    assert 0.4 < (np.linalg.det(maps) < 0).mean() < 0.6
    assert 0.19 < np.abs(after.boxes[:, 3:6] / before.boxes[:, 3:6] - 1).max() < 0.2001


@pytest.mark.parametrize("settings", [{"flip": ["z"]}, {"turn": -1}, {"resize": 1}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(InputError, match=r"augmentation\.paste\.vary"):
        Variation(**settings)
