"""The KITTI object benchmark."""

from .reader import KittiReader

__all__ = ["KittiReader"]
