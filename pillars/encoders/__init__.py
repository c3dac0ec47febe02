"""Points -> bird's-eye features."""

from pillars.encoders.pillar_net import PillarEncoder

__all__ = ["PillarEncoder"]
