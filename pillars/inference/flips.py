"""Flip test-time augmentation. It works on boxes, so it serves any head."""

from collections.abc import Callable
from itertools import accumulate

import torch
import torch.nn.functional as F
from torch import Tensor

from pillars.geometry import wrap_angle
from pillars.geometry.boxes import mirror_boxes
from pillars.grid import Grid
from pillars.structures import BoxSlots

Detect = Callable[[Tensor, Tensor, int], BoxSlots]

_LEAST_REACH = 0.3  # metres within which two views' boxes are one object, however narrow it is


def with_flips(
    detect: Detect, grid: Grid, points: Tensor, frames: Tensor, batch_size: int
) -> BoxSlots:
    """Average what `detect` finds in each mirror image that the grid is symmetric for."""
    mirrors: list[tuple[int, ...]] = [()]
    for axis in filter(grid.is_symmetric, (0, 1)):
        mirrors += [(*axes, axis) for axes in mirrors]
    views = []
    for axes in mirrors:
        mirrored = points.clone()
        mirrored[:, list(axes)] *= -1
        views.append(slots := detect(mirrored, frames, batch_size))
        for axis in axes:
            mirror_boxes(slots.boxes, axis)
            slots.boxes[..., 7 + axis : 8 + axis] *= -1
    sizes, by_frame = [view.scores.shape[1] for view in views], vars(BoxSlots.join(views)).values()
    merged = [_merge(BoxSlots(*frame), sizes) for frame in zip(*by_frame, strict=True)]
    return BoxSlots(*map(torch.stack, zip(*(vars(m).values() for m in merged), strict=True)))


def _merge(frame: BoxSlots, sizes: list[int]) -> BoxSlots:
    """One frame's slots, in views of `sizes` -> each object once, where it was first seen.

    Boxes are averaged by score. An object's score is its mean over all the views, so one that
    few of them see sinks.
    """
    boxes = torch.where(frame.filled[:, None], frame.boxes, 0)
    owner = torch.arange(len(boxes), device=boxes.device)
    leads = frame.filled.clone()
    for start, size in zip(accumulate(sizes), sizes[1:], strict=False):
        if not (start and size):
            continue
        view = slice(start, start + size)
        distance = (boxes[view, None, :2] - boxes[:start, :2]).norm(dim=2)
        fits = frame.filled[view, None] & leads[:start]
        fits &= frame.labels[view, None] == frame.labels[:start]
        fits &= distance < (boxes[:start, 4] / 2).clamp(min=_LEAST_REACH)
        distance = torch.where(fits, distance, torch.inf)
        nearest = distance.argmin(1)
        joins = fits.any(1) & (
            distance.argmin(0)[nearest] == torch.arange(size, device=boxes.device)
        )
        owner[view] = torch.where(joins, nearest, owner[view])
        leads[view] &= ~joins

    weights = (frame.scores * frame.filled)[:, None]
    turn = boxes[:, 6:7] - boxes[owner, 6:7]
    # The axis is averaged and the direction along it is voted on: views may differ by a half turn.
    values = torch.cat([boxes[:, :6], wrap_angle(2 * turn) / 2, boxes[:, 7:], turn.cos()], 1)
    sums = F.pad(values, (0, 1), value=1.0) * weights
    sums = torch.zeros_like(sums).index_add_(0, owner, sums)
    means = sums[:, :-2] / sums[:, -1:].clamp(min=1e-12)
    means[:, 6] = wrap_angle(means[:, 6] + boxes[:, 6] + torch.pi * (sums[:, -2] < 0))
    return BoxSlots(means, sums[:, -1] / len(sizes), frame.labels, leads)
