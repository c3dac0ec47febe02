"""Non-maximum suppression."""

import numpy as np
import torch
from torch import Tensor

from pillars.geometry import kernels
from pillars.geometry.overlap import iou_bev

KINDS = ("rotated", "aligned", "circle")


def survivors(boxes: Tensor, scores: Tensor, kind: str, threshold: float) -> Tensor:
    """(K, 7) boxes and (K,) scores -> (K,) which survive. A score of 0 marks an empty slot.

    `threshold` is the IoU above which boxes clash or, for `circle`, the distance between centres
    up to which they do. `aligned` compares the rectangles along the axes that enclose the boxes.
    """
    if kind == "aligned":
        boxes = _enclosing(boxes)
    if not kernels.can_take(boxes, scores):
        return fixed_point_survivors(boxes, scores, kind == "circle", threshold)
    ranked = scores.numpy()
    order = np.argsort(-ranked, kind="stable")[: np.count_nonzero(ranked)]
    return torch.from_numpy(
        kernels.greedy_survivors(kernels.as_array(boxes), order, float(threshold), kind == "circle")
    )


def fixed_point_survivors(
    boxes: Tensor, scores: Tensor, by_distance: bool, threshold: float
) -> Tensor:
    """Greedy suppression as whole-tensor steps: each settles at least one more rank."""
    if by_distance:
        clash = (boxes[:, None, :2] - boxes[:, :2]).square().sum(2) <= threshold**2
    else:
        clash = iou_bev(boxes, boxes) > threshold
    index = torch.arange(len(boxes), device=boxes.device)
    outranks = (scores[:, None] > scores) | ((scores[:, None] == scores) & (index[:, None] < index))
    suppresses = clash & outranks
    filled = alive = scores > 0
    while not torch.equal(settled := filled & ~(suppresses & alive[:, None]).any(0), alive):
        alive = settled
    return alive


def _enclosing(boxes: Tensor) -> Tensor:
    x, y, z, length, width, height, yaw = boxes.unbind(1)
    cos, sin = yaw.cos().abs(), yaw.sin().abs()
    extent_x, extent_y = length * cos + width * sin, length * sin + width * cos
    return torch.stack([x, y, z, extent_x, extent_y, height, torch.zeros_like(yaw)], 1)
