"""Random changes to training frames. Each returns a new frame and leaves its input alone."""

from .base import Augmentation, Moment
from .jitter import JitterBoxes
from .paste import PasteObjects
from .scene import Flip, Rotate, Scale, ShufflePoints, Slope, Translate

__all__ = [
    "Augmentation",
    "Flip",
    "JitterBoxes",
    "Moment",
    "PasteObjects",
    "Rotate",
    "Scale",
    "ShufflePoints",
    "Slope",
    "Translate",
]
