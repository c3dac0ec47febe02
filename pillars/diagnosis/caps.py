"""What caps on a pillar's points and on a frame's pillars would discard."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch

from pillars.diagnosis.reach import Bands
from pillars.encoders.caps import Caps
from pillars.geometry.ground import rough_ground
from pillars.grid import Grid

ORDERS = ("stored", "shuffled", "by beam", "by azimuth")

_USUAL_MOUNTING = 1.75  # metres above the ground, taken where the origin is not at the sensor


@dataclass(frozen=True, eq=False)
class CapLoss:
    """For one order and grid, averaged over the scans. A share is NaN where there are no points."""

    order: str
    pillar_size: float
    max_pillars: int
    pillars: float  # that hold a point
    over: int  # scans with more than `max_pillars`
    to_point_cap: np.ndarray  # (5,) the share of the points in each band, and of all
    to_pillar_cap: np.ndarray  # (5,)
    height_bias: float  # metres from a full pillar's mean height to that of the points it keeps


def study_caps(
    clouds: Iterable[np.ndarray], grid: Grid, grids: list[tuple[float, Caps]]
) -> list[CapLoss]:
    """At least one (N, 3+) cloud, over `grid`'s range, for each pillar size with its caps."""
    bands, scans, random = Bands(grid), [], np.random.default_rng(0)
    for cloud in clouds:
        xyz = torch.tensor(cloud[:, :3])
        xyz = xyz[grid.cells(xyz) >= 0]
        band, heights = bands.of(xyz.numpy()), xyz[:, 2].numpy()
        orders, rows = _orders(xyz.numpy(), random), []
        for size, caps in grids:
            cells = np.unique(Grid(grid.range, size).cells(xyz).numpy(), return_inverse=True)[1]
            rows += [_losses(cells[o], band[o], heights[o], caps) for o in orders]
        scans.append(rows)
    table = np.reshape(scans, (len(scans), len(grids), len(ORDERS), -1))
    with warnings.catch_warnings(action="ignore"):  # about bands that no scan reaches
        means = np.nanmean(table, 0)
    return [
        CapLoss(
            order, size, caps.pillars or 0, m[0], round(m[1] * len(scans)), m[2:7], m[7:12], m[12]
        )
        for order, by_grid in zip(ORDERS, means.swapaxes(0, 1), strict=True)
        for (size, caps), m in zip(grids, by_grid, strict=True)
    ]


def _orders(xyz: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
    """As in ORDERS. Beams come from the lowest up, and are told apart by their elevation."""
    x, y, z = xyz.T
    ground = rough_ground(z)
    sensor = ground + _USUAL_MOUNTING if ground > -0.25 else 0
    angles = np.arctan2(z - sensor, np.hypot(x, y)), np.arctan2(y, x)
    return [np.arange(len(z)), random.permutation(len(z)), *map(np.argsort, angles)]


def _losses(cells: np.ndarray, band: np.ndarray, heights: np.ndarray, caps: Caps) -> list[float]:
    """(N,) pillars from 0 up, bands and heights, in order of arrival -> a CapLoss's numbers."""
    count = int(cells.max(initial=-1)) + 1
    arguments = torch.from_numpy(cells), torch.zeros(len(cells), dtype=torch.long), 1, count
    admitted = Caps(None, caps.pillars, caps.rule).allowed(*arguments).numpy()
    kept = caps.allowed(*arguments).numpy()
    # Each point is 0 if the pillar cap takes it, 1 if the point cap does, and 2 if it is kept.
    fates = np.bincount(band * 3 + admitted + kept, minlength=12).reshape(4, 3)
    fates = np.vstack([fates, fates.sum(0)])
    offered, held = (np.bincount(cells, mask, count) for mask in (admitted, kept))
    full = offered > held
    kept_sums, sums = (np.bincount(cells, heights * m, count)[full] for m in (kept, admitted))
    with np.errstate(invalid="ignore"):
        shares = fates / fates.sum(1, keepdims=True)
        bias = (kept_sums / held[full] - sums / offered[full]).sum() / full.sum()
    return [count, count > (caps.pillars or count), *shares[:, 1], *shares[:, 0], bias]
