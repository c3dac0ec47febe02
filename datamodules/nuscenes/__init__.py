"""The nuScenes detection benchmark."""

from .reader import NuScenesReader

__all__ = ["NuScenesReader"]
