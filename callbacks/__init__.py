"""Lightning callbacks for detection runs."""

from .averaging import MovingAverage
from .finite_loss import FiniteLossGuard
from .pictures import ValidationPictures
from .throughput import Throughput

__all__ = ["FiniteLossGuard", "MovingAverage", "Throughput", "ValidationPictures"]
