"""The Python interface for prediction."""

import warnings
from collections.abc import Iterable, Sequence
from itertools import batched, islice
from typing import Self, overload

import numpy as np
import torch
from torch import Tensor

from pillars.checkpoint import Checkpoint, Trust
from pillars.device import require_cuda, to_device
from pillars.errors import InputError
from pillars.inference.calibration import CLOUDS
from pillars.inference.engine import Engine
from pillars.inference.inputs import Cloud, model_input
from pillars.inference.stream import Stream
from pillars.inference.views import View, joined, views_of
from pillars.interop.published import checkpoint_path
from pillars.io.files import PathLike
from pillars.network import Network
from pillars.sensor import RecordingFit, SensorFit
from pillars.sensor.estimation import Reading, fit_of, lacks_ground
from pillars.sensor.fit import AS_IT_IS
from pillars.structures import Detections

NO_GROUND = (
    "The cloud shows no clear ground, so it is not levelled. If its ground is not at z = {:.2f} m,"
    " give z_offset=."
)

_PASSES_AT_ONCE = {"cpu": 1, "cuda": 8}


class Detector:
    """Finds boxes in any sensor's clouds, from any number of threads. It takes over `network`.

    flip: average over mirror images. compile: run one static graph, which is fastest on a GPU.
    calibration: clouds that set int8's ranges; the first 16 are used, or else simulated ones.
    adapt: fit each cloud to the model, search all of it, and drop no confident box. Without,
        a cloud is taken as it is, within the model's own range and limits on boxes.
    fit: the parts of that fit that are known. They apply without `adapt` too.
    keep_confident: whether the limits on boxes spare the confident ones; by default, `adapt`.
    """

    def __init__(
        self,
        network: Network,
        device: str = "cpu",
        precision: str = "fp32",
        flip: bool = False,
        *,
        compile: bool = False,
        calibration: Iterable[Cloud] | None = None,
        adapt: bool = True,
        fit: SensorFit | None = None,
        keep_confident: bool | None = None,
    ) -> None:
        self.task, self.compiled, self.adapt = network.task, compile, adapt
        self.stated = (fit or SensorFit()) if adapt else (fit or AS_IT_IS).filled(AS_IT_IS)
        self._warned = False
        try:
            self.device = torch.device(device)
            if self.device.type == "cuda":
                require_cuda(f"device={device}")
            network.requires_grad_(False).to(self.device)
        except (AssertionError, RuntimeError) as error:
            raise InputError(f"device={device} cannot be used: {error}") from None
        if isinstance(calibration, np.ndarray | Tensor) and calibration.ndim == 2:
            calibration = [calibration]
        samples = None
        if calibration is not None:
            passes = (each for cloud in calibration for each in self._views(cloud, None))
            samples = (points for points, _ in islice(passes, CLOUDS))
        self._engine = Engine(
            network,
            precision,
            flip=flip,
            compile=compile,
            calibration=samples,
            keep_confident=adapt if keep_confident is None else keep_confident,
        )
        self.network, self.precision = self._engine.network, self._engine.precision

    @classmethod
    def load(
        cls,
        path: PathLike,
        device: str = "cpu",
        precision: str = "fp32",
        *,
        flip: bool = False,
        compile: bool = False,
        calibration: Iterable[Cloud] | None = None,
        adapt: bool = True,
        fit: SensorFit | None = None,
        score_threshold: float | None = None,
        trust: Trust = None,
    ) -> Self:
        """`path` is a checkpoint, or the name of a published model. `trust` allows a checkpoint's
        local classes."""
        network = Checkpoint.load(checkpoint_path(path), trust, score_threshold).network()
        return cls(
            network,
            device,
            precision,
            flip,
            compile=compile,
            calibration=calibration,
            adapt=adapt,
            fit=fit,
        )

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.task.class_names

    @overload
    def __call__(self, points: Cloud, fit: SensorFit | None = None) -> Detections: ...
    @overload
    def __call__(
        self, points: Sequence[Cloud], fit: SensorFit | None = None
    ) -> list[Detections]: ...
    def __call__(
        self, points: Cloud | Sequence[Cloud], fit: SensorFit | None = None
    ) -> Detections | list[Detections]:
        """An (N, D) cloud with the model's fields first, or a list of them -> boxes in each
        cloud's own frame and units, which depend on no other cloud. `fit` replaces the detector's.

        A model that merges sweeps takes either a single sweep without the lag column, or a
        merged cloud with it.
        """
        if not isinstance(points, Sequence):
            return self.detect([points], [fit])[0]
        return self.detect(points, [fit] * len(points))

    def detect(self, clouds: Sequence[Cloud], fits: Sequence[SensorFit | None]) -> list[Detections]:
        """Each cloud with a fit of its own."""
        passes = (
            (number, *each)
            for number, pair in enumerate(zip(clouds, fits, strict=True))
            for each in self._views(*pair)
        )
        found: list[list[tuple[Detections, View]]] = [[] for _ in clouds]
        for batch in batched(passes, _PASSES_AT_ONCE.get(self.device.type, 1)):
            numbers, parts, views = zip(*batch, strict=True)
            frames = [p.new_full(p.shape[:1], n, dtype=torch.long) for n, p in enumerate(parts)]
            points, owners = (torch.cat(c) if len(c) > 1 else c[0] for c in (parts, frames))
            results = self._engine(points, owners, len(parts))
            for number, result, view in zip(numbers, results, views, strict=True):
                found[number].append((result, view))
        return [joined(each, self.class_names) for each in found]

    def estimate_fit(self, clouds: Cloud | Iterable[Cloud]) -> SensorFit:
        """One fit from some clouds of a recording. It is steadier than each cloud's own."""
        if isinstance(clouds, np.ndarray | Tensor) and clouds.ndim == 2:
            clouds = [clouds]
        arrays = (self._input(cloud, self.stated).cpu().numpy() for cloud in clouds)
        return RecordingFit(self.task, arrays, self.stated).shared()

    def stream(self) -> Stream:
        """A new, empty history of sweeps. Use one for each drive."""
        return Stream(self, self.task, self.stated)

    def _input(self, points: Cloud, fit: SensorFit) -> Tensor:
        return model_input(self.task.points, points, needs_intensity=bool(fit.intensity_factor))

    def _views(self, points: Cloud, fit: SensorFit | None) -> Iterable[tuple[Tensor, View]]:
        fit = fit or self.stated
        fit = fit if self.adapt else fit.filled(AS_IT_IS)
        cloud = self._input(points, fit)
        if not fit.is_complete:
            reading = Reading.of(self.task, cloud.cpu().numpy(), fit)
            if lacks_ground(self.task, reading, fit) and not self._warned:
                self._warned = True
                warnings.warn(NO_GROUND.format(self.task.ground), stacklevel=1)
            fit = fit_of(self.task, reading, fit)
        return views_of(self.task, to_device(cloud, self.device), fit)
