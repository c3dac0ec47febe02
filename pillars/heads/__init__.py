"""Feature maps -> a loss, or boxes."""

from pillars.heads.anchor import AnchorHead
from pillars.heads.anchors import Anchors
from pillars.heads.assigners import FootprintAssigner, GaussianAssigner, MaxIouAssigner
from pillars.heads.center import CenterHead
from pillars.heads.contracts import Assigner, BoxLoss, BoxPairs, ClassLoss, Matches, SoftTargets
from pillars.heads.losses import FocalLoss, GaussianFocalLoss, RotatedIouLoss, SmoothL1Loss
from pillars.heads.pillar import PillarHead

__all__ = [
    "AnchorHead",
    "Anchors",
    "Assigner",
    "BoxLoss",
    "BoxPairs",
    "CenterHead",
    "ClassLoss",
    "FocalLoss",
    "FootprintAssigner",
    "GaussianAssigner",
    "GaussianFocalLoss",
    "Matches",
    "MaxIouAssigner",
    "PillarHead",
    "RotatedIouLoss",
    "SmoothL1Loss",
    "SoftTargets",
]
