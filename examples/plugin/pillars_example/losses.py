"""A box loss."""

import math

import torch.nn.functional as F
from torch import Tensor

from pillars.heads import BoxLoss, BoxPairs


class LogCosh(BoxLoss):
    """Square near zero and linear far from it, with no kink in between."""

    def __init__(self, sharpness: float = 9.0) -> None:
        super().__init__()
        self.sharpness = sharpness

    def forward(self, pairs: BoxPairs) -> Tensor:
        errors = self.sharpness * pairs.residuals
        log_cosh = errors + F.softplus(-2 * errors) - math.log(2)
        return (log_cosh * pairs.weights).sum(1) / self.sharpness
