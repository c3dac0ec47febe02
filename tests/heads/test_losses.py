import numpy as np
import pytest
import torch

from pillars.geometry import footprint_corners
from pillars.heads import BoxPairs, RotatedIouLoss
from pillars.heads.losses import overlap_loss


def test_the_best_score_rises_with_the_overlap():
    logits, ious = torch.linspace(-6, 6, 1201), torch.tensor([0, 0.5, 0.6, 0.8, 0.9])
    losses = overlap_loss(*torch.broadcast_tensors(logits, ious[:, None]))
    best = logits[losses.argmin(1)].sigmoid()
    torch.testing.assert_close(best, torch.tensor([0.05, 0.3, 0.5, 0.9, 1]), atol=0.005, rtol=0)


def iou_loss(found, truth):
    pairs = BoxPairs(torch.zeros(len(found), 7), torch.ones(7), truth, lambda: found)
    return RotatedIouLoss()(pairs)


def random_boxes(seed, count=40):
    low, high = [-2, -2, -0.5, 2, 1, 1, -4], [2, 2, 0.5, 5, 2, 2, 4]
    return np.random.default_rng(seed).uniform(low, high, (count, 7))


def test_the_rotated_iou_loss_is_what_shapely_makes_it():
    shapely = pytest.importorskip("shapely")
    found, truth = random_boxes(0), random_boxes(1)
    a, b = (shapely.polygons(footprint_corners(boxes)) for boxes in (found, truth))
    tops, bottoms = ([x[:, 2] + side * x[:, 5] / 2 for x in (found, truth)] for side in (1, -1))
    shared = shapely.area(a & b) * (np.minimum(*tops) - np.maximum(*bottoms)).clip(0)
    iou = shared / (found[:, 3:6].prod(1) + truth[:, 3:6].prod(1) - shared)
    x0, y0, x1, y1 = shapely.bounds(a | b).T
    diagonal = (x1 - x0) ** 2 + (y1 - y0) ** 2 + (np.maximum(*tops) - np.minimum(*bottoms)) ** 2
    expected = 1 - iou + np.square(found - truth)[:, :3].sum(1) / diagonal
    np.testing.assert_allclose(iou_loss(*map(torch.tensor, (found, truth))), expected, atol=1e-6)


def test_the_rotated_iou_loss_alone_pulls_a_box_onto_its_label_from_afar():
    truth = torch.tensor(random_boxes(2, 8)).float()
    found = (truth + torch.tensor([6, -3, 0.3, 0.5, 0.2, 0.1, 0.3])).requires_grad_()
    optimizer = torch.optim.Adam([found], 0.1)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, 300)
    for _ in range(300):
        optimizer.zero_grad()
        iou_loss(found, truth).sum().backward()
        optimizer.step(), schedule.step()
    assert iou_loss(found, truth).max() < 0.02
    iou_loss(same := truth.clone().requires_grad_(), truth).sum().backward()
    assert same.grad.isfinite().all()
