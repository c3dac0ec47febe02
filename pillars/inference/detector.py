"""The Python interface for prediction."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Self, overload

import numpy as np
import torch
from torch import Tensor

from pillars.checkpoint import Checkpoint, Trust
from pillars.errors import InputError
from pillars.inference.calibration import CLOUDS
from pillars.inference.engine import Engine
from pillars.inference.inputs import Cloud, model_input
from pillars.inference.stream import Stream
from pillars.io.files import PathLike
from pillars.network import Network
from pillars.structures import Detections

_CLOUDS_AT_ONCE = {"cpu": 1, "cuda": 8}


class Detector:
    """Finds boxes in clouds, from any number of threads. It takes over `network`.

    flip: average over mirror images. compile: run one static graph, which is fastest on a GPU.
    calibration: clouds that set int8's ranges; the first 16 are used, or else simulated ones.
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
    ) -> None:
        self.task, self.compiled = network.task, compile
        try:
            self.device = torch.device(device)
            network.requires_grad_(False).to(self.device)
        except (AssertionError, RuntimeError) as error:
            raise InputError(f"device={device} cannot be used: {error}") from None
        if isinstance(calibration, np.ndarray | Tensor) and calibration.ndim == 2:
            calibration = [calibration]
        clouds = (
            None if calibration is None else map(self._model_input, islice(calibration, CLOUDS))
        )
        self._engine = Engine(network, precision, flip=flip, compile=compile, calibration=clouds)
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
        score_threshold: float | None = None,
        trust: Trust = None,
    ) -> Self:
        """`trust` allows a checkpoint's local classes."""
        network = Checkpoint.load(path, trust, score_threshold).network()
        return cls(network, device, precision, flip, compile=compile, calibration=calibration)

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.task.class_names

    @overload
    def __call__(self, points: Cloud) -> Detections: ...
    @overload
    def __call__(self, points: Sequence[Cloud]) -> list[Detections]: ...
    def __call__(self, points: Cloud | Sequence[Cloud]) -> Detections | list[Detections]:
        """An (N, D) cloud with the model's fields first, or a list of them.

        A model that merges sweeps takes either a single sweep without the lag column, or a
        merged cloud with it.
        """
        if not isinstance(points, Sequence):
            return self._detect([self._model_input(points)])[0]
        step = _CLOUDS_AT_ONCE.get(self.device.type, 1)
        chunks = (points[start : start + step] for start in range(0, len(points), step))
        return [
            found for chunk in chunks for found in self._detect(list(map(self._model_input, chunk)))
        ]

    def stream(self) -> Stream:
        """A new, empty history of sweeps. Use one for each drive."""
        return Stream(self, self.task.points)

    def _model_input(self, points: Cloud) -> Tensor:
        return model_input(self.task.points, points).to(self.device)

    def _detect(self, clouds: Sequence[Tensor]) -> list[Detections]:
        frames = [
            cloud.new_full(cloud.shape[:1], n, dtype=torch.long) for n, cloud in enumerate(clouds)
        ]
        return self._engine(torch.cat(tuple(clouds)), torch.cat(frames), len(clouds))
