"""A caller's array as a network's input."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pillars.errors import InputError
from pillars.geometry.poses import lone_sweep
from pillars.task import LAG, MAX_LAG, PointFormat

Cloud = np.ndarray | Tensor


def model_input(form: PointFormat, points: Cloud) -> Tensor:
    """-> (N, D) with just the fields of `form`."""
    cloud = as_cloud(points, form.sensor_fields)
    if LAG in form.fields and cloud.shape[1] == len(form.sensor_fields):
        cloud = torch.from_numpy(lone_sweep(cloud.cpu().numpy(), form.ego_radius))
    elif LAG in form.fields:
        lags = cloud[:, len(form.sensor_fields)]
        if ((lags < 0) | (lags > MAX_LAG)).any():
            raise InputError(
                f"Column {len(form.fields)} must be each point's age in seconds, but it runs"
                f" from {lags.min():g} to {lags.max():g}. For a single sweep, pass only"
                f" {', '.join(form.sensor_fields)}."
            )
    return cloud[:, : len(form.fields)]


def as_cloud(points: Cloud, fields: Sequence[str]) -> Tensor:
    if not isinstance(points, Tensor):
        points = torch.from_numpy(np.require(points, np.float32, ["C", "W"]))
    cloud = points.detach().float()
    if cloud.ndim != 2 or cloud.shape[1] < len(fields):
        raise InputError(
            f"This model takes (N, {len(fields)}) clouds of {', '.join(fields)},"
            f" not {tuple(cloud.shape)}."
        )
    return cloud
