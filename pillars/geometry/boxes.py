"""Corners, angles and mirror images of boxes."""

import math

import numpy as np
import torch
from torch import Tensor

CORNERS = ((0.5, 0.5), (-0.5, 0.5), (-0.5, -0.5), (0.5, -0.5))
"""Counter-clockwise from the front left, in lengths and widths."""


def wrap_angle[Array: (np.ndarray, Tensor)](angle: Array) -> Array:
    """Into [-pi, pi)."""
    return (angle + math.pi) % (2 * math.pi) - math.pi


def footprint_corners(boxes: np.ndarray) -> np.ndarray:
    """(M, 7) boxes -> (M, 4, 2) corners seen from above."""
    along, across = np.moveaxis(np.array(CORNERS) * boxes[:, None, 3:5], 2, 0)
    cos, sin = np.cos(boxes[:, 6:7]), np.sin(boxes[:, 6:7])
    return (
        np.stack([along * cos - across * sin, along * sin + across * cos], 2) + boxes[:, None, :2]
    )


def aligned_footprints(boxes: Tensor) -> Tensor:
    """(..., 7) boxes turned to the nearer axis -> (..., 4) x, y minimum and x, y maximum."""
    yaw = boxes[..., 6:7]
    sideways = (yaw - (yaw / math.pi + 0.5).floor() * math.pi).abs() > math.pi / 4
    half = torch.where(sideways, boxes[..., 3:5].flip(-1), boxes[..., 3:5]) / 2
    return torch.cat([boxes[..., :2] - half, boxes[..., :2] + half], -1)


def mirror_boxes[Array: (np.ndarray, Tensor)](boxes: Array, axis: int) -> None:
    """Negate x (axis 0) or y (axis 1) of (..., 7) boxes, in place."""
    boxes[..., axis] *= -1
    boxes[..., 6] = wrap_angle(math.pi * (axis == 0) - boxes[..., 6])


def enclosing_boxes(boxes: Tensor) -> Tensor:
    """(..., 7) boxes -> the smallest boxes with a yaw of 0 that hold them."""
    x, y, z, length, width, height, yaw = boxes.unbind(-1)
    cos, sin = yaw.cos().abs(), yaw.sin().abs()
    extent_x, extent_y = length * cos + width * sin, length * sin + width * cos
    return torch.stack([x, y, z, extent_x, extent_y, height, torch.zeros_like(yaw)], -1)
