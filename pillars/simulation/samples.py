"""Clouds for any model, to calibrate, time or check it on where the user gives none."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from pillars.simulation.sensor import Sensor
from pillars.simulation.street import SENSOR_HEIGHT, simulate_street
from pillars.task import LAG, Task

_SIMULATED_CLOUDS = 6


def simulated_clouds(task: Task) -> Iterator[Tensor]:
    """Streets over the model's grid, on its ground and with its fields."""
    form, (x_low, y_low, _, x_high, y_high, _) = task.points, task.grid.range
    ground = task.ground
    brightest = form.intensity_top or (255 if "ring" in form.columns else 1)  # as on nuScenes
    area = max(x_low, -30), max(y_low, -15), min(x_high, 50), min(y_high, 15)
    turn = np.linspace(-np.pi, np.pi, 1800, endpoint=False)
    sensor = Sensor(np.radians(np.linspace(2, -24.8, 64)), turn, 80.0)
    for random in map(np.random.default_rng, range(_SIMULATED_CLOUDS)):
        x, y, z, intensity = simulate_street(random, area, sensor).points.T
        known = {
            "x": x,
            "y": y,
            "z": z + SENSOR_HEIGHT + ground,
            "intensity": intensity * brightest,
        }
        known[LAG] = random.integers(form.sweeps, size=len(x)) * 0.05
        yield torch.from_numpy(np.stack([known.get(f, 0 * x) for f in form.fields], 1)).float()
