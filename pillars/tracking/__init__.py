"""From each frame's boxes to tracks, and from scans to the sensor's own motion."""

from pillars.tracking.offline import track_offline
from pillars.tracking.tracker import Tracker

__all__ = ["Tracker", "track_offline"]
