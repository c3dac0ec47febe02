"""Boxes for a dataset's batches, through the sensor fit."""

from torch import Tensor

from pillars.inference import Detector
from pillars.reader import Reader
from pillars.runs.sensors import Fits
from pillars.sensor import SensorFit
from pillars.sensor.estimation import CLOUDS
from pillars.sensor.profile import evenly
from pillars.structures import Batch, Detections

OWN_RANGE = SensorFit(centre=(0, 0, 0), turns=1, windows=False)
"""How the official benchmarks are searched."""


class SplitPredictor:
    """Fits each of a split's recordings at once. A benchmark's frames all get their recording's
    fit, so that no steep street changes a published score."""

    def __init__(self, reader: Reader, fits: Fits, is_benchmark: bool) -> None:
        self.reader, self.fits, self.is_benchmark = reader, fits, is_benchmark
        frames: dict[str, list[int]] = {}
        for index in range(0 if fits.stated.is_complete else len(reader)):
            frames.setdefault(reader.recording(index), []).append(index)
        for name, indices in frames.items():
            fits.estimate(name, map(reader.points, evenly(indices, CLOUDS)))

    def __call__(self, detector: Detector, batch: Batch) -> list[Detections]:
        clouds = [batch.points[batch.point_frames == frame] for frame in range(len(batch))]
        fits = [self._fit(*pair) for pair in zip(batch.indices, clouds, strict=True)]
        return detector.detect(clouds, fits)

    def _fit(self, index: int, points: Tensor) -> SensorFit:
        if self.fits.stated.is_complete:
            return self.fits.stated
        recording = self.reader.recording(index)
        if self.is_benchmark:
            return self.fits.recordings[recording].fit
        return self.fits.of_cloud(recording, self.reader.ids[index], points.cpu().numpy())
