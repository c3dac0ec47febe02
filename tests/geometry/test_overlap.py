import math

import numpy as np
import pytest
import torch

from pillars.geometry import iou_3d, iou_bev, points_in_boxes
from pillars.geometry.overlap import paired_iou

shapely = pytest.importorskip("shapely")
affinity = pytest.importorskip("shapely.affinity")

BOTH_PATHS = pytest.mark.parametrize(
    "matrix",
    [
        lambda a, b, volume: (iou_3d if volume else iou_bev)(a, b),
        lambda a, b, volume: paired_iou(a[:, None], b, volume),
    ],
    ids=["kernel", "tensors"],
)


def polygon(box):
    x, y, _, length, width, _, yaw = map(float, box)
    upright = shapely.box(-length / 2, -width / 2, length / 2, width / 2)
    return affinity.translate(affinity.rotate(upright, yaw, (0, 0), use_radians=True), x, y)


def shapely_ious(boxes, volume):
    polygons = np.array([polygon(box) for box in boxes])
    # Snapped to a fine grid: shapely's floating-point overlay itself fails on shared edges.
    shared = shapely.area(shapely.intersection(polygons[:, None], polygons, grid_size=1e-10))
    sizes = shapely.area(polygons)
    if volume:
        z, height = boxes[:, 2].double().numpy(), boxes[:, 5].double().numpy()
        tops, bottoms = z + height / 2, z - height / 2
        shared *= (np.minimum.outer(tops, tops) - np.maximum.outer(bottoms, bottoms)).clip(0)
        sizes *= height
    return shared / (sizes[:, None] + sizes - shared).clip(1e-12)


def awkward_boxes(seed):
    """Random ones, and others that share edges and corners, nest, nearly coincide or are flat."""
    random = np.random.default_rng(seed)
    loose = random.uniform([-3, -3, -1, 0.05, 0.05, 0.5, -7], [3, 3, 1, 8, 3, 2, 7], (20, 7))
    lattice = random.integers([-2, -2, 0, 1, 1, 1, -4], [3, 3, 2, 5, 5, 3, 5], (20, 7)) * [
        *[1] * 6,
        math.pi / 2,
    ]
    nudged = loose[:8] + random.normal(size=(8, 7)) * 10.0 ** random.integers(-8, -2, (8, 1))
    turned, flat = loose[:4] + np.eye(7)[6] * math.pi, loose[:2] * (1 - np.eye(7)[4])
    boxes = np.vstack([loose, lattice, nudged, turned, flat])
    boxes[:, :2] += random.uniform(-70, 70, 2)
    return torch.tensor(boxes, dtype=torch.float32)


@BOTH_PATHS
@pytest.mark.parametrize("volume", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_it_agrees_with_shapely(matrix, volume, seed):
    boxes = awkward_boxes(seed)
    np.testing.assert_allclose(matrix(boxes, boxes, volume), shapely_ious(boxes, volume), atol=1e-4)


@BOTH_PATHS
@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (
            (-49.3915, 17.5002, 6.41644, 2.78625, 3.13511),
            (-49.3915, 17.5002, 6.41644, 2.78625, 3.13511),
            1,
        ),
        ((0, 0, 180.64223, 136.36337, 0.95596), (0, 0, 180.64223, 136.36337, 0.95596 + math.pi), 1),
        (
            (2563.744629, 1436.790161, 2174.703369, 214.095001, 2.0091942),
            (2563.744629, 1436.790283, 2174.702881, 214.094955, 2.0091943),
            1,
        ),
        ((46.83, 44.03, 3.9, 1.63, 0), (46.83, 44.03, 1.63, 3.9, 1.45), 0.854834),
        (
            (1010.5, 860.000122, 12.206555, 48.826225, 0.9600704),
            (1022, 870.499939, 10.816651, 43.266609, 0.9827937),
            0,
        ),
        (
            (1010.5, 860.000122, 12.206555, 48.826225, -0.9600704),
            (1022, 870.499939, 10.816651, 43.266609, -0.9827937),
            0.368759,
        ),
    ],
)
def test_pairs_that_other_libraries_got_wrong(matrix, a, b, expected):
    a, b = (torch.tensor([[x, y, 0, length, width, 1, yaw]]) for x, y, length, width, yaw in (a, b))
    assert matrix(a, b, False).item() == pytest.approx(expected, abs=1e-4)


def test_no_boxes_and_gradients():
    boxes = awkward_boxes(0).requires_grad_()
    assert (
        iou_bev(boxes[:0], boxes).shape
        == iou_bev(boxes[:0].detach(), boxes.detach()).shape
        == (0, 54)
    )
    iou_3d(boxes[:20], boxes[20:40]).sum().backward()
    assert boxes.grad.isfinite().all() and boxes.grad.any()


def test_points_in_boxes_agree_with_shapely():
    boxes = awkward_boxes(1)[:20].double().numpy()
    points = boxes[0, :3] + np.random.default_rng(0).normal(0, 2, (2000, 3))
    for box, inside in zip(boxes, points_in_boxes(points, boxes), strict=True):
        level = np.abs(points[:, 2] - box[2]) <= box[5] / 2
        assert (inside == (shapely.contains_xy(polygon(box), *points[:, :2].T) & level)).all()
