"""Overlap of rotated boxes, as tensor operations that broadcast, differentiate and export."""

import torch
from torch import Tensor

from pillars.cpu.jit import use_cpu_kernel
from pillars.device import constant
from pillars.errors import InputError
from pillars.geometry import kernels
from pillars.geometry.boxes import CORNERS

_ROWS_AT_ONCE = 256  # bounds the temporaries of a large matrix
_TINY = 1e-12


def iou_bev(a: Tensor, b: Tensor) -> Tensor:
    """(N, 7) and (M, 7) boxes -> (N, M) IoU of their footprints."""
    return _iou_matrix(a, b, volume=False)


def iou_3d(a: Tensor, b: Tensor) -> Tensor:
    """(N, 7) and (M, 7) boxes -> (N, M) IoU of their volumes."""
    return _iou_matrix(a, b, volume=True)


def paired_iou(a: Tensor, b: Tensor, volume: bool = False) -> Tensor:
    """(..., 7) boxes that broadcast together -> (...) IoU."""
    size_a, size_b = a[..., 3] * a[..., 4], b[..., 3] * b[..., 4]
    shared = _shared_area(a, b).clamp(min=0).minimum(size_a.minimum(size_b))
    if volume:
        height_a, height_b = a[..., 5], b[..., 5]
        reach = (height_a + height_b) / 2 - (a[..., 2] - b[..., 2]).abs()
        shared = shared * reach.minimum(height_a.minimum(height_b)).clamp(min=0)
        size_a, size_b = size_a * height_a, size_b * height_b
    return shared / (size_a + size_b - shared).clamp(min=_TINY)


def aligned_iou(a: Tensor, b: Tensor) -> Tensor:
    """(..., 4) rectangles, minimum then maximum, that broadcast together -> (...) IoU."""
    shared = (a[..., 2:].minimum(b[..., 2:]) - a[..., :2].maximum(b[..., :2])).clamp(min=0).prod(-1)
    areas = (a[..., 2:] - a[..., :2]).prod(-1) + (b[..., 2:] - b[..., :2]).prod(-1)
    return shared / (areas - shared).clamp(min=_TINY)


def _iou_matrix(a: Tensor, b: Tensor, volume: bool) -> Tensor:
    a, b = torch.as_tensor(a), torch.as_tensor(b)
    if a.shape[1:] != (7,) or b.shape[1:] != (7,):
        raise InputError(f"Boxes must be (N, 7), not {tuple(a.shape)} and {tuple(b.shape)}.")
    dtype = torch.promote_types(torch.promote_types(a.dtype, b.dtype), torch.float32)
    if use_cpu_kernel(a, b):
        matrix = kernels.iou_matrix(kernels.as_array(a), kernels.as_array(b), volume)
        return torch.from_numpy(matrix).to(dtype)
    chunks = a.to(dtype).split(_ROWS_AT_ONCE)
    return torch.cat([paired_iou(rows[:, None], b.to(dtype), volume) for rows in chunks])


def _shared_area(a: Tensor, b: Tensor) -> Tensor:
    """Squash b's outline into rectangle a, and integrate x dy along it (Green's theorem).

    The result is continuous in both boxes, so shared edges and corners need no special case.
    """
    cos, sin = a[..., 6:].cos(), a[..., 6:].sin()
    shift_x, shift_y = b[..., 0:1] - a[..., 0:1], b[..., 1:2] - a[..., 1:2]
    turn = b[..., 6:] - a[..., 6:]
    corners = constant(CORNERS, b)
    along, across = corners[:, 0] * b[..., 3:4], corners[:, 1] * b[..., 4:5]
    x = shift_x * cos + shift_y * sin + along * turn.cos() - across * turn.sin()
    y = shift_y * cos - shift_x * sin + along * turn.sin() + across * turn.cos()

    # Of each edge, only the stretch level with a adds area; then x is clamped along that stretch.
    y_start, y_end, enter, leave = _clamp_edge(y, _following(y), a[..., 4:5] / 2)
    run = _following(x) - x
    x_start, x_end, enter, leave = _clamp_edge(x + enter * run, x + leave * run, a[..., 3:4] / 2)
    mean_x = x_end + (x_start - x_end) * (enter + leave) / 2
    return (mean_x * (y_end - y_start)).sum(-1)


def _following(corners: Tensor) -> Tensor:
    return torch.cat([corners[..., 1:], corners[..., :1]], -1)  # `roll` does not export


def _clamp_edge(start: Tensor, end: Tensor, half: Tensor) -> tuple[Tensor, ...]:
    """Both ends clamped to +-half, and the shares of the way at which the edge is there."""
    first, last = start.maximum(-half).minimum(half), end.maximum(-half).minimum(half)
    run = torch.where((end - start).abs() < _TINY, 1.0, end - start)
    return first, last, ((first - start) / run).clamp(0, 1), ((last - start) / run).clamp(0, 1)
