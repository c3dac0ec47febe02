"""Bird's-eye features -> feature maps."""

from pillars.backbones.pyramid import PyramidBackbone

__all__ = ["PyramidBackbone"]
