"""PointPainting: the class scores of camera images, appended to the points that they show."""

from .scores import painted_classes, point_scores
from .source import ScoreSource

__all__ = ["ScoreSource", "painted_classes", "point_scores"]
