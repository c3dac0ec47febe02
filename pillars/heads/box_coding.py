"""Boxes as residuals from their anchors."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from pillars.device import constant
from pillars.errors import require_choice
from pillars.geometry import wrap_angle
from pillars.heads.contracts import BoxPairs
from pillars.heads.losses import known_errors
from pillars.heads.selection import MAX_LOG_SIZE


@dataclass(frozen=True)
class BoxCoder:
    """Residuals are position (3), log size (3), heading, and velocity (2) if there is any.

    The heading is either `direction`: an angle that is blind to half turns, with two direction
    bins that meet at `direction_offset`; or `vector`: the change in cosine and in sine.
    """

    heading: str
    direction_offset: float
    velocity: bool

    def __post_init__(self) -> None:
        require_choice("head.heading", self.heading, ("direction", "vector"))

    @property
    def has_bins(self) -> bool:
        return self.heading == "direction"

    @property
    def names(self) -> list[str]:
        heading = ["yaw"] if self.has_bins else ["cos", "sin"]
        return ["x", "y", "z", "length", "width", "height", *heading, *["vx", "vy"] * self.velocity]

    def encode(self, boxes: Tensor, velocity: Tensor, anchors: Tensor) -> Tensor:
        """(N, 7) boxes, (N, 2) velocity and (N, 7) anchors -> (N, R) residuals."""
        yaw, anchor_yaw = boxes[:, 6:], anchors[:, 6:]
        parts = [
            (boxes[:, :3] - anchors[:, :3]) / _position_scale(anchors),
            (boxes[:, 3:6] / anchors[:, 3:6]).log(),
            yaw - anchor_yaw if self.has_bins else _unit(yaw) - _unit(anchor_yaw),
        ]
        return torch.cat(parts + [velocity] * self.velocity, 1)

    def bins(self, boxes: Tensor) -> Tensor:
        """(N, 7) boxes -> (N,) direction bins."""
        return ((boxes[:, 6] - self.direction_offset) % (2 * math.pi) >= math.pi).long()

    def pairs(
        self, residuals: Tensor, boxes: Tensor, velocity: Tensor, anchors: Tensor, weight: float
    ) -> BoxPairs:
        """(N, R) predicted residuals beside their labels. `weight` is that of the velocity."""
        errors = known_errors(residuals, self.encode(boxes, velocity, anchors))
        if self.has_bins:
            errors = torch.cat([errors[:, :6], errors[:, 6:7].sin(), errors[:, 7:]], 1)
        weights = constant([weight if n in ("vx", "vy") else 1.0 for n in self.names], errors)
        # A half turn changes no overlap, so any direction bin will do.
        bin_logits = torch.zeros_like(errors[:, :2]) if self.has_bins else None
        return BoxPairs(errors, weights, boxes, lambda: self.decode(residuals, bin_logits, anchors))

    def decode(self, residuals: Tensor, bin_logits: Tensor | None, anchors: Tensor) -> Tensor:
        """(N, R) residuals and (N, 2) direction logits -> (N, 7), or (N, 9) with velocity."""
        if bin_logits is None:
            cos, sin = (residuals[:, 6:8] + _unit(anchors[:, 6:])).unbind(1)
            yaw = torch.atan2(sin, cos)
        else:
            axis = (residuals[:, 6] + anchors[:, 6] - self.direction_offset) % math.pi
            yaw = axis + self.direction_offset + math.pi * bin_logits.argmax(1)
        parts = [
            residuals[:, :3] * _position_scale(anchors) + anchors[:, :3],
            residuals[:, 3:6].clamp(max=MAX_LOG_SIZE).exp() * anchors[:, 3:6],
            wrap_angle(yaw)[:, None],
        ]
        return torch.cat(parts + [residuals[:, -2:]] * self.velocity, 1)


def _position_scale(anchors: Tensor) -> Tensor:
    diagonal = anchors[:, 3:5].norm(dim=1)
    return torch.stack([diagonal, diagonal, anchors[:, 5]], 1)


def _unit(yaw: Tensor) -> Tensor:
    return torch.cat([yaw.cos(), yaw.sin()], 1)
