"""From the score maps of cameras to a score per point."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch

from pillars.cpu.kernel import kernel
from pillars.errors import InputError, require_choice
from pillars.geometry.camera import Camera
from pillars.task import PAINT_PREFIX

_RIDER_REACH = 1.0  # metres


def painted_classes(fields: Sequence[str]) -> list[str]:
    return [name.removeprefix(PAINT_PREFIX) for name in fields if name.startswith(PAINT_PREFIX)]


def point_scores(
    points: np.ndarray,
    views: Iterable[tuple[Camera, Any]],
    classes: Sequence[str],
    channels: Sequence[str] | None = None,
) -> np.ndarray:
    """(N, 3+) points -> (N, classes) float32: the mean over the cameras that see a point, or 0.

    A view is a camera and its map, of any resolution: (H, W, C) or (C, H, W) scores, or (H, W)
    class numbers. `channels` names the map's C classes, if they are not `classes`.
    """
    count = len(channels or classes)
    totals, cameras = np.zeros((len(points), count), np.float32), np.zeros(len(points), np.float32)
    for camera, scores in views:
        try:
            scores = _channels_last(scores, count)
            seen, rows, columns = camera.pixels(points, scores.shape)
            totals[seen] += _probabilities(scores[rows, columns], count)
        except InputError as error:
            raise InputError(
                f"The scores of {camera.image or 'an image'} {error} The {count} classes are"
                f" {', '.join(channels or classes)}; name a map's own with painting.classes."
            ) from None
        cameras[seen] += 1
    totals /= cameras.clip(1)[:, None]
    return _merged(totals, points, list(channels), list(classes)) if channels else totals


def _channels_last(scores: Any, count: int) -> np.ndarray:
    if torch.is_tensor(scores):
        scores = (scores.float() if scores.is_floating_point() else scores).numpy(force=True)
    scores = np.asarray(scores)
    if scores.ndim > 2 and len(scores) == 1:  # a batch of one
        scores = scores[0]
    if scores.ndim == 3 and scores.shape[2] != count == len(scores):
        scores = scores.transpose(1, 2, 0)
    if not scores.size or scores.dtype.kind not in ("fiub" if scores.ndim == 3 else "iub"):
        raise InputError(f"are {scores.shape} of {scores.dtype}: neither scores nor class numbers.")
    if scores.ndim < 2 or scores.shape[2:] not in ((), (count,)):
        raise InputError(f"are {scores.shape}, not (H, W, {count}) scores or (H, W) class numbers.")
    return scores


def _probabilities(values: np.ndarray, count: int) -> np.ndarray:
    """(K,) class numbers or (K, C) scores -> (K, C)."""
    if values.ndim == 1:
        if len(unknown := values[(values < 0) | (values >= count)]):
            raise InputError(f"hold the class number {unknown[0]}.")
        return values[:, None] == np.arange(count)
    if values.dtype.kind != "f":  # on whatever scale: 0 to 255, percent or one-hot
        values = values / values.sum(1, keepdims=True).clip(1)
    if not ((values >= 0) & (values <= 1.001)).all():
        raise InputError("must be from 0 to 1. If they are logits, apply a softmax.")
    return values


def _merged(
    scores: np.ndarray, points: np.ndarray, channels: list[str], classes: list[str]
) -> np.ndarray:
    """Channels of one name add up. Segmenters split KITTI's cyclist into a rider and a bicycle,
    and a bicycle with no rider near it is background."""
    merged = np.zeros((len(scores), len(classes)), np.float32)
    parts = ["rider", "bicycle"] * ({"cyclist", "background"} <= set(classes))
    for name, column in zip(channels, scores.T, strict=True):
        require_choice("painting.classes", name, [*classes, *parts])
        if name == "bicycle" and name not in classes:
            riders = points[np.array(channels)[scores.argmax(1)] == "rider"]
            ridden = _near(points[:, :3].astype(float), riders[:, :3].astype(float))
            merged[:, classes.index("background")] += column * ~ridden
            column = column * ridden
        merged[:, classes.index(name if name in classes else "cyclist")] += column
    return merged


@kernel
def _near(points: np.ndarray, riders: np.ndarray) -> np.ndarray:
    near = np.zeros(len(points), np.bool_)
    for index, (x, y, z) in enumerate(points):
        for a, b, c in riders:
            near[index] |= (x - a) ** 2 + (y - b) ** 2 + (z - c) ** 2 <= _RIDER_REACH**2
    return near
