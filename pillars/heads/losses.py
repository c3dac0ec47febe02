"""Losses, unreduced or summed; heads weight and normalise them."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

RARE_LOGIT = -math.log(99)
"""Where scores start under the focal loss: at 0.01, lest the negatives swamp the first steps."""

SILENT_LOGIT = -30.0
"""A logit at which the loss of a negative vanishes."""


def focal_loss(logits: Tensor, positive: bool, alpha: float, gamma: float) -> Tensor:
    """The sigmoid focal loss of each logit, were they all positives or all negatives."""
    wrongness = -logits if positive else logits
    return (alpha if positive else 1 - alpha) * wrongness.sigmoid() ** gamma * F.softplus(wrongness)


def overlap_loss(logits: Tensor, ious: Tensor) -> Tensor:
    """The cross entropy of each positive's score with how well its box fits: sure from an IoU of
    0.85, and even odds at 0.6."""
    targets = (2 * ious - 0.7).clamp(0.05, 1)
    return F.binary_cross_entropy_with_logits(logits, targets, reduction="none")


def known_errors(predicted: Tensor, target: Tensor) -> Tensor:
    """Their difference; zero where the target is NaN, as an unknown velocity is."""
    return torch.where(target.isnan(), 0, predicted - target.nan_to_num())


def heatmap_loss(logits: Tensor, target: Tensor) -> Tensor:
    """CornerNet's focal loss, summed: negatives count for less near a peak."""
    probability = logits.sigmoid().clamp(1e-4, 1 - 1e-4)
    peak = target == 1
    right = torch.where(peak, probability, 1 - probability)
    weight = torch.where(peak, 1, (1 - target).square().square())
    return -(right.log() * (1 - right).square() * weight).sum()


def distance_iou_loss(found: Tensor, truth: Tensor) -> Tensor:
    """(N, 7) boxes -> (N,) 1 - DIoU. As in PillarNet's code, both boxes are taken at yaw 0."""
    sizes, shift = (found[:, 3:6], truth[:, 3:6]), (found[:, :3] - truth[:, :3]).abs()
    mean = (sizes[0] + sizes[1]) / 2
    shared = (mean - shift).minimum(torch.minimum(*sizes)).clamp(min=0).prod(1)
    around = (mean + shift).maximum(torch.maximum(*sizes))
    iou = shared / (sizes[0].prod(1) + sizes[1].prod(1) - shared)
    return 1 - iou + shift.square().sum(1) / around.square().sum(1)
