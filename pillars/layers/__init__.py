"""The layers that backbones and heads are made of."""

from pillars.layers.norm import BatchNorm
from pillars.layers.units import ConvUnit, conv3x3

__all__ = ["BatchNorm", "ConvUnit", "conv3x3"]
