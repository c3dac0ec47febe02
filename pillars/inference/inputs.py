"""A caller's array as a network's input."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pillars.errors import InputError
from pillars.task import LAG, MAX_LAG, PointFormat

Cloud = np.ndarray | Tensor


def model_input(form: PointFormat, points: Cloud, needs_intensity: bool = False) -> Tensor:
    """-> (N, D) with just the fields of `form`."""
    cloud = as_cloud(points, form.sensor_fields, needs_intensity)
    if LAG in form.fields and cloud.shape[1] == len(form.sensor_fields):
        outside = cloud[:, :2].abs().amax(1) >= form.ego_radius
        cloud = F.pad(cloud[outside], (0, 1))
    elif LAG in form.fields:
        lags = cloud[:, len(form.sensor_fields)]
        if ((lags < 0) | (lags > MAX_LAG)).any():
            raise InputError(
                f"Column {len(form.fields)} must be each point's age in seconds, but it runs"
                f" from {lags.min():g} to {lags.max():g}. For a single sweep, pass only"
                f" {', '.join(form.sensor_fields)}."
            )
    return cloud[:, : len(form.fields)]


def as_cloud(points: Cloud, fields: Sequence[str], needs_intensity: bool = False) -> Tensor:
    """float32, or float64 if it was, since a map's coordinates need that. A cloud that lacks only
    its intensity gets zeros."""
    if not isinstance(points, Tensor):
        wide = getattr(points, "dtype", None) == np.float64
        points = torch.from_numpy(np.require(points, float if wide else np.float32, ["C", "W"]))
    cloud = points.detach() if points.dtype == torch.float64 else points.detach().float()
    if cloud.shape[1:] == (3,) and list(fields[3:]) == ["intensity"] and not needs_intensity:
        return F.pad(cloud, (0, 1))
    if cloud.ndim != 2 or cloud.shape[1] < len(fields):
        raise InputError(
            f"This model takes (N, {len(fields)}) clouds of {', '.join(fields)},"
            f" not {tuple(cloud.shape)}."
        )
    return cloud
