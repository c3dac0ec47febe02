"""Feature maps -> a loss, or boxes."""

from pillars.heads.anchor import AnchorHead
from pillars.heads.center import CenterHead

__all__ = ["AnchorHead", "CenterHead"]
