"""The built-in losses. They are not reduced: heads weight and normalise them."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from pillars.errors import InputError
from pillars.geometry.boxes import enclosing_boxes
from pillars.geometry.overlap import paired_iou
from pillars.heads.contracts import BoxLoss, BoxPairs, ClassLoss

RARE_LOGIT = -math.log(99)
"""The logit of 0.01. Scores start there, so that the negatives do not swamp the first steps."""


class FocalLoss(ClassLoss):
    """RetinaNet's sigmoid focal loss. Every target below 1 is a negative."""

    def __init__(self, alpha: float = 0.25, gamma: float = 2.0) -> None:
        super().__init__()
        self.alpha, self.gamma = alpha, gamma

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        positive = targets.floor()
        wrong = logits * (1 - 2 * positive)
        balance = (1 - self.alpha) + (2 * self.alpha - 1) * positive
        return balance * wrong.sigmoid() ** self.gamma * F.softplus(wrong)


class GaussianFocalLoss(ClassLoss):
    """CornerNet's focal loss, in which a negative counts for less the higher its soft target."""

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        probability = logits.sigmoid().clamp(1e-4, 1 - 1e-4)
        peak = targets == 1
        right = torch.where(peak, probability, 1 - probability)
        weight = torch.where(peak, 1, (1 - targets).square().square())
        return -right.log() * (1 - right).square() * weight


class SmoothL1Loss(BoxLoss):
    """Smooth L1 on the residuals. It turns from square to linear at `beta`; 0 gives plain L1."""

    def __init__(self, beta: float = 1 / 9) -> None:
        super().__init__()
        if beta < 0:
            raise InputError(f"The smooth L1 loss's beta cannot be negative, as {beta} is.")
        self.beta = beta

    def forward(self, pairs: BoxPairs) -> Tensor:
        zeros = torch.zeros_like(pairs.residuals)
        losses = F.smooth_l1_loss(pairs.residuals, zeros, reduction="none", beta=self.beta)
        return (losses * pairs.weights).sum(1)


class RotatedIouLoss(SmoothL1Loss):
    """The distance-IoU loss of the rotated 3D boxes, added to smooth L1 on the residuals.

    iou_weight, residual_weight: of the two terms. Only the second trains velocity, and tells a
    box's front from its back where the head has no direction bins.
    """

    def __init__(
        self, iou_weight: float = 1.0, residual_weight: float = 1.0, beta: float = 1 / 9
    ) -> None:
        super().__init__(beta)
        self.iou_weight, self.residual_weight = iou_weight, residual_weight

    def forward(self, pairs: BoxPairs) -> Tensor:
        found, truth = pairs.predicted, pairs.labelled
        shift = found[:, :3] - truth[:, :3]
        sizes = enclosing_boxes(found)[:, 3:6], enclosing_boxes(truth)[:, 3:6]
        enclosing = ((sizes[0] + sizes[1]) / 2 + shift.abs()).maximum(torch.maximum(*sizes))
        distance = shift.square().sum(1) / enclosing.square().sum(1)
        overlap = 1 - paired_iou(found, truth, volume=True) + distance
        return self.iou_weight * overlap + self.residual_weight * super().forward(pairs)


def overlap_loss(logits: Tensor, ious: Tensor) -> Tensor:
    """Cross entropy of each positive's score with a target that rises with its box's IoU: 0.5 at
    an IoU of 0.6, and 1 from 0.85."""
    targets = (2 * ious - 0.7).clamp(0.05, 1)
    return F.binary_cross_entropy_with_logits(logits, targets, reduction="none")


def known_errors(predicted: Tensor, target: Tensor) -> Tensor:
    """Their difference; zero where the target is NaN, as an unknown velocity is."""
    return torch.where(target.isnan(), 0, predicted - target)


def distance_iou_loss(found: Tensor, truth: Tensor) -> Tensor:
    """(N, 7) boxes -> (N,) 1 - DIoU. As in PillarNet's code, both boxes are taken at yaw 0."""
    sizes, shift = (found[:, 3:6], truth[:, 3:6]), (found[:, :3] - truth[:, :3]).abs()
    mean = (sizes[0] + sizes[1]) / 2
    shared = (mean - shift).minimum(torch.minimum(*sizes)).clamp(min=0).prod(1)
    around = (mean + shift).maximum(torch.maximum(*sizes))
    iou = shared / (sizes[0].prod(1) + sizes[1].prod(1) - shared)
    return 1 - iou + shift.square().sum(1) / around.square().sum(1)
