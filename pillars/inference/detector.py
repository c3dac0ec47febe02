"""The Python interface for prediction."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self, overload

import numpy as np
import torch
from torch import Tensor

from pillars.checkpoint import Checkpoint, Trust
from pillars.errors import InputError, require_choice
from pillars.geometry.poses import lone_sweep, merge_sweeps
from pillars.inference.flips import detect
from pillars.io.files import PathLike
from pillars.layers import ConvUnit
from pillars.network import Network
from pillars.structures import Batch, Detections, Frame, Objects
from pillars.task import LAG

Cloud = np.ndarray | Tensor

_PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_MAX_LAG = 10.0  # seconds; far above any model's history
_CLOUDS_AT_ONCE = {"cpu": 1, "cuda": 8}


class Detector:
    """Finds boxes in clouds. It takes over `network`, which can no longer be trained."""

    def __init__(
        self, network: Network, device: str = "cpu", precision: str = "fp32", flip: bool = False
    ) -> None:
        require_choice("precision", precision, _PRECISIONS)
        self.task, self.flip, self.dtype = network.task, flip, _PRECISIONS[precision]
        network.eval()
        for unit in [module for module in network.modules() if isinstance(module, ConvUnit)]:
            unit.fold()
        try:
            self.device = torch.device(device)
            self.network = network.requires_grad_(False).to(self.device)
        except (AssertionError, RuntimeError) as error:
            raise InputError(f"device={device} cannot be used: {error}") from None

    @classmethod
    def load(
        cls,
        path: PathLike,
        device: str = "cpu",
        precision: str = "fp32",
        *,
        flip: bool = False,
        score_threshold: float | None = None,
        trust: Trust = None,
    ) -> Self:
        """`flip` averages over mirror images; `trust` allows a checkpoint's local classes."""
        checkpoint = with_score_threshold(Checkpoint.load(path, trust), score_threshold)
        return cls(checkpoint.network(), device, precision, flip)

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

    def stream(self) -> "Stream":
        """A new, empty history of sweeps. Use one for each drive."""
        return Stream(self)

    def _model_input(self, points: Cloud) -> np.ndarray:
        form = self.task.points
        cloud = _as_array(points, form.sensor_fields)
        if LAG not in form.fields:
            return cloud[:, : len(form.fields)]
        if cloud.shape[1] == len(form.sensor_fields):
            return lone_sweep(cloud, form.ego_radius)
        lags = cloud[:, len(form.sensor_fields)]
        if (lags < 0).any() or (lags > _MAX_LAG).any():
            raise InputError(
                f"Column {len(form.fields)} must be each point's age in seconds, but it runs from"
                f" {lags.min():g} to {lags.max():g}. For a single sweep, pass only"
                f" {', '.join(form.sensor_fields)}."
            )
        return cloud[:, : len(form.fields)]

    @torch.inference_mode()
    def _detect(self, clouds: Sequence[np.ndarray]) -> list[Detections]:
        batch = Batch.of([Frame("", cloud, Objects.of()) for cloud in clouds]).to(self.device)
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
            slots = detect(self.network, batch, self.flip)
        return slots.detections(self.class_names)


class Stream:
    """Merges each cloud with the ones before it, as training did, and detects in the result."""

    def __init__(self, detector: Detector) -> None:
        self.detector = detector
        self._history: deque[tuple[np.ndarray, np.ndarray, float]] = deque(
            maxlen=detector.task.points.sweeps
        )

    def __call__(self, points: Cloud, pose: Any, time: float) -> Detections:
        """`pose` is the (4, 4) world_from_sensor, and `time` is in seconds."""
        return self.detector(self.merge(points, pose, time))

    def merge(self, points: Cloud, pose: Any, time: float) -> np.ndarray:
        """Add a cloud to the history -> the (N, D) network input."""
        form = self.detector.task.points
        cloud = _as_array(points, form.sensor_fields)[:, : len(form.sensor_fields)].copy()
        pose = np.array(pose, np.float64)
        if pose.shape != (4, 4) or not _is_rigid(pose):
            raise InputError("pose must be a (4, 4) rigid world_from_sensor, its last row 0 0 0 1.")
        gap = time - self._history[0][2] if self._history else None
        if gap is not None and not 0 < gap <= _MAX_LAG:
            raise InputError(
                f"time must be in seconds and rise by at most {_MAX_LAG:g}, but it moved by"
                f" {gap:g}. After a break, start a new stream."
            )
        self._history.appendleft((cloud, pose, time))
        recent = [entry for entry in self._history if time - entry[2] <= _MAX_LAG]
        clouds, poses, times = zip(*recent, strict=True)
        merged = merge_sweeps(clouds, np.stack(poses), [time - t for t in times], form.ego_radius)
        return merged[:, : len(form.fields)]


def with_score_threshold(checkpoint: Checkpoint, threshold: float | None) -> Checkpoint:
    if threshold is None:
        return checkpoint
    head = checkpoint.blueprint.head
    nms = {**(head.arguments.get("nms") or {}), "score_threshold": threshold}
    head = replace(head, arguments={**head.arguments, "nms": nms})
    return replace(checkpoint, blueprint=replace(checkpoint.blueprint, head=head))


def _as_array(points: Cloud, fields: Sequence[str]) -> np.ndarray:
    if isinstance(points, Tensor):
        points = points.detach().float().cpu().numpy()
    cloud = np.asarray(points, np.float32)
    if cloud.ndim != 2 or cloud.shape[1] < len(fields):
        raise InputError(
            f"This model takes (N, {len(fields)}) clouds of {', '.join(fields)}, not {cloud.shape}."
        )
    return cloud


def _is_rigid(pose: np.ndarray) -> bool:
    orthonormal = np.allclose(pose[:3, :3] @ pose[:3, :3].T, np.eye(3), atol=1e-3)
    return bool(orthonormal and np.isfinite(pose).all() and np.allclose(pose[3], [0, 0, 0, 1]))
