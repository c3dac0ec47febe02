"""Points -> bird's-eye features."""

from pillars.encoders.fixed import ComplexYoloEncoder, Mv3dEncoder, PixorEncoder
from pillars.encoders.multiview import MultiViewEncoder
from pillars.encoders.pillar import PillarEncoder
from pillars.encoders.pillarnet import PillarNetEncoder
from pillars.encoders.second import SecondEncoder
from pillars.encoders.voxelnet import VoxelNetEncoder

__all__ = [
    "ComplexYoloEncoder",
    "MultiViewEncoder",
    "Mv3dEncoder",
    "PillarEncoder",
    "PillarNetEncoder",
    "PixorEncoder",
    "SecondEncoder",
    "VoxelNetEncoder",
]
