"""The passes of a network that cover a cloud, and their boxes joined in the cloud's frame."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from pillars.geometry.ground import ground_height
from pillars.geometry.poses import yaw_pose, yaw_quaternions
from pillars.sensor.estimation import levelling
from pillars.sensor.fit import SensorFit, affine, moved_boxes
from pillars.sensor.ground import ground_plane
from pillars.sensor.profile import finite_sample
from pillars.sensor.turns import SEAM, is_repeat, sectors
from pillars.sensor.windows import Window, windows_over
from pillars.structures import Detections
from pillars.task import Task


@dataclass(frozen=True, eq=False)
class View:
    """How to bring one pass's boxes back."""

    fit: SensorFit
    back: Callable[[Tensor], tuple[Tensor, Tensor]] | None = None  # -> fitted boxes, and its own


def views_of(task: Task, points: Tensor, fit: SensorFit) -> Iterator[tuple[Tensor, View]]:
    """A cloud and its complete fit -> each pass's (N, D) points, made as they are asked for."""
    if fit.windows:
        yield from _windows(task, points, fit)
        return
    fitted = fit.apply(points, task.points)
    if (count := fit.turns or 1) == 1:
        yield fitted, View(fit)
        return
    for sector in sectors(task, count):
        seen, needed = sector.view(fitted)
        if needed.any():
            yield seen[needed], View(fit, sector.back)


def joined(passes: Sequence[tuple[Detections, View]], class_names: Sequence[str]) -> Detections:
    """Each object once, in the cloud's frame and units."""
    if not passes:
        return Detections(
            np.zeros((0, 7), "f4"), np.zeros(0, "f4"), np.zeros(0, int), (*class_names,)
        )
    parts = [_in_cloud_frame(*each) for each in passes]
    if len(parts) == 1:
        return parts[0]
    if any(part.rotations is not None for part in parts):  # some windows of a map lie on a slope
        parts = [
            replace(part, rotations=yaw_quaternions(part.boxes[:, 6]))
            if part.rotations is None
            else part
            for part in parts
        ]
    found = Detections.join(parts)
    found = found.take(~_repeats(parts))
    return found.take(np.argsort(-found.scores, kind="stable"))


def _in_cloud_frame(found: Detections, view: View) -> Detections:
    if view.back is not None:
        boxes, owned = view.back(torch.from_numpy(found.with_velocity()))
        found = found.with_values(boxes.numpy()).take(owned.numpy())
    return view.fit.detections_in_cloud_frame(found)


def _repeats(parts: Sequence[Detections]) -> np.ndarray:
    """For the boxes of all the views, whether another view has a better one of the same object.
    Each view is compared only with the boxes around its own, so time grows with the area."""
    found = Detections.join(parts)
    views = np.repeat(np.arange(len(parts)), list(map(len, parts)))
    columns = found.boxes.astype(float), found.scores, found.labels, views
    every = [torch.from_numpy(column) for column in columns]
    xy, reach = every[0][:, :2], float(found.boxes[:, 3:5].sum(1).max(initial=0))
    repeats, start = np.zeros(len(found), bool), 0
    for part in filter(len, parts):
        rows = slice(start, start := start + len(part))
        low, high = xy[rows].amin(0) - reach, xy[rows].amax(0) + reach
        near = ((xy >= low) & (xy <= high)).all(1)
        repeats[rows] = is_repeat([c[rows] for c in every], [c[near] for c in every]).numpy()
    return repeats


def _windows(task: Task, points: Tensor, fit: SensorFit) -> Iterator[tuple[Tensor, View]]:
    """A map does not say where it was seen from, so each window is looked at from all sides."""
    array, unit, count = points.cpu().numpy(), fit.units or 1, fit.turns or 1
    middle = np.reshape(task.grid.range, (2, 3)).mean(0)[:2]
    for window in windows_over(task, array[:, :2] if unit == 1 else array[:, :2] * unit):
        own = _window_fit(task, array[window.rows], window, fit)
        fitted = own.apply(points[window.rows], task.points)
        for number in range(count):
            pose = yaw_pose(2 * math.pi * number / count)
            pose[:2, 3] = middle
            x, y = affine([fitted[:, 0], fitted[:, 1]], pose[:2, :2], middle)
            seen = torch.cat([x[:, None], y[:, None], fitted[:, 2:]], 1)
            yield seen, View(own, partial(_from_window, np.linalg.inv(pose), window.half))


def _window_fit(task: Task, points: np.ndarray, window: Window, fit: SensorFit) -> SensorFit:
    """Centred on the window, and levelled by the window's own ground unless the fit is stated."""
    xyz = finite_sample(points)[:, :3] * (fit.units or 1) - [*window.centre, 0]
    if fit.z_offset or not len(xyz):
        return replace(fit, centre=(*window.centre, 0))
    rough = float(np.nan_to_num(ground_height(xyz), nan=xyz[:, 2].min())) - task.ground
    xyz[:, 2] -= rough
    plane = ground_plane(xyz, np.median(xyz[:, :2], 0).tolist()) if task.is_level else None
    pitch, roll, z_offset = levelling(task, plane, exactly=True)
    return replace(fit, centre=(*window.centre, rough), pitch=pitch, roll=roll, z_offset=z_offset)


def _from_window(pose: np.ndarray, half: float, boxes: Tensor) -> tuple[Tensor, Tensor]:
    boxes = moved_boxes(boxes, pose)
    return boxes, boxes[:, :2].abs().amax(1) < half + SEAM
