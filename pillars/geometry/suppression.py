"""Non-maximum suppression."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pillars.cpu.jit import has_fixed_shapes, is_exporting, use_cpu_kernel
from pillars.device import HAS_TRITON, constant
from pillars.geometry import kernels
from pillars.geometry.boxes import enclosing_boxes
from pillars.geometry.overlap import paired_iou

KINDS = ("rotated", "aligned", "unturned", "circle")
STATIC_ROUNDS = 16  # each settles one more link of a chain of clashing boxes
_LEAST_LIMIT = 1e-6  # in fp32, a smaller IoU cannot be told from none


def nms(
    boxes: Tensor, scores: Tensor, kind: str, thresholds: Sequence[float] | Tensor
) -> tuple[Tensor, Tensor | None]:
    """(B, K, 7) boxes and (B, K, C) scores -> (B, K, C) which survive in each class, and (B,)
    whether that is final. That is None unless the tensor path has only so many rounds.

    A score of 0 marks an empty slot. The (C,) or (B, C) thresholds are the IoU above which boxes
    clash or, for `circle`, the distance between centres up to which they do. `aligned` compares the
    rectangles along the axes that enclose the boxes, and `unturned` takes every yaw as 0.
    """
    if kind == "unturned":
        boxes = torch.cat([boxes[..., :6], torch.zeros_like(boxes[..., 6:])], -1)
    if kind == "aligned":
        boxes = enclosing_boxes(boxes)
    limits = thresholds if isinstance(thresholds, Tensor) else constant(thresholds, boxes)
    limits = limits.clamp(min=_LEAST_LIMIT).expand(boxes.shape[0], -1)
    if not _has_kernel(boxes):
        return fixed_point_nms(boxes, scores, kind == "circle", limits)
    ranked, order = scores.transpose(1, 2).contiguous().sort(dim=2, descending=True, stable=True)
    keep = ranked_nms(boxes.detach(), order, (ranked > 0).sum(2), limits, kind == "circle")
    return keep.transpose(1, 2), None


def _on_cpu(
    boxes: Tensor, order: Tensor, counts: Tensor, limits: Tensor, by_distance: bool
) -> Tensor:
    keep, arrays = np.empty(order.shape, bool), kernels.as_array(boxes)
    ranks, sizes, thresholds = order.numpy(), counts.tolist(), limits.tolist()
    for frame, label in np.ndindex(*counts.shape):
        own = ranks[frame, label, : sizes[frame][label]]
        keep[frame, label] = kernels.greedy_nms(
            arrays[frame], own, thresholds[frame][label], by_distance
        )
    return torch.from_numpy(keep)


def _on_cuda(*arguments: Any) -> Tensor:
    from pillars.geometry.suppression_triton import greedy_nms

    with torch.cuda.device(arguments[0].device):
        return greedy_nms(*arguments)


# As an operator, it is one step of a compiled graph.
torch.library.define(
    "pillars::ranked_nms",
    "(Tensor boxes, Tensor order, Tensor counts, Tensor limits, bool by_distance) -> Tensor",
)
torch.library.impl("pillars::ranked_nms", "cpu", _on_cpu)
torch.library.impl("pillars::ranked_nms", "cuda", _on_cuda)
torch.library.impl(
    "pillars::ranked_nms", "Meta", lambda _, order, *__: torch.empty_like(order, dtype=torch.bool)
)
ranked_nms = torch.ops.pillars.ranked_nms
"""(B, K, 7) boxes, each class's (B, C, K) `order` of them, how many of those (B, C) are filled, and
the (B, C) limits -> (B, C, K) which boxes survive."""


def _has_kernel(boxes: Tensor) -> bool:
    if boxes.is_cuda:
        return HAS_TRITON
    return use_cpu_kernel(boxes) or (boxes.is_cpu and has_fixed_shapes() and not is_exporting())


def fixed_point_nms(
    boxes: Tensor, scores: Tensor, by_distance: bool, limits: Tensor
) -> tuple[Tensor, Tensor | None]:
    """Greedy suppression as whole-tensor steps: a box lives if no living box outranks it and
    clashes with it. Repeated from "all live", that rule reaches the greedy answer."""
    if has_fixed_shapes():
        return _among_all_pairs(boxes, scores, by_distance, limits)
    frames = zip(boxes, scores, limits, strict=True)
    return torch.stack([_among_near_pairs(b, s, by_distance, own) for b, s, own in frames]), None


def _among_all_pairs(
    boxes: Tensor, scores: Tensor, by_distance: bool, limits: Tensor
) -> tuple[Tensor, Tensor]:
    scores, index = scores.transpose(1, 2), torch.arange(boxes.shape[1], device=boxes.device)
    pair = boxes[:, None, :, None], boxes[:, None, None]
    clashes = _clashes(*pair, by_distance, limits[..., None, None])
    beaten_by = clashes & _outranked(scores[..., None], scores[:, :, None], index < index[:, None])
    filled = alive = scores > 0
    for _ in range(STATIC_ROUNDS):
        before, alive = alive, filled & ~(beaten_by & alive[:, :, None]).any(3)
    return alive.transpose(1, 2), ~(before ^ alive).flatten(1).any(1)


def _among_near_pairs(boxes: Tensor, scores: Tensor, by_distance: bool, limits: Tensor) -> Tensor:
    """One frame's (K, 7) boxes and (K, C) scores -> (K, C)."""
    filled = scores > 0
    used = filled.any(1).nonzero()[:, 0]
    x, y, _, length, width = boxes[used].unbind(1)[:5]
    reach = (limits.amax(0) / 2).expand_as(x) if by_distance else (length**2 + width**2).sqrt() / 2
    near = (x[:, None] - x) ** 2 + (y[:, None] - y) ** 2 <= (1.01 * (reach[:, None] + reach)) ** 2
    own, other = (used[column] for column in near.nonzero().unbind(1))
    clashes = _clashes(boxes[own][:, None], boxes[other][:, None], by_distance, limits)
    beaten_by = clashes & _outranked(scores[own], scores[other], (other < own)[:, None])
    state, pairs = (torch.zeros_like(filled), filled.clone()), (filled, own, other, beaten_by)
    if torch.compiler.is_compiling():
        # The operator itself: in torch 2.11, `torch.while_loop` needs to know every size.
        return torch.ops.higher_order.while_loop(_unsettled, _next_round, state, pairs)[1]
    while _unsettled(*state):
        state = _next_round(*state, *pairs)
    return state[1]


def _unsettled(before: Tensor, alive: Tensor, *_: Tensor) -> Tensor:
    return (before ^ alive).any()


def _next_round(
    _: Tensor, alive: Tensor, filled: Tensor, own: Tensor, other: Tensor, beaten_by: Tensor
) -> tuple[Tensor, Tensor]:
    hits = (beaten_by & alive[other]).float()
    blows = hits.new_zeros(alive.shape).scatter_add(0, own[:, None].expand_as(hits), hits)
    return alive.clone(), filled & (blows == 0)


def _clashes(own: Tensor, other: Tensor, by_distance: bool, limits: Tensor) -> Tensor:
    """(..., 7) boxes and their limits, which all broadcast together."""
    if by_distance:
        return (own[..., :2] - other[..., :2]).square().sum(-1) <= limits**2
    return paired_iou(own, other) > limits


def _outranked(own: Tensor, other: Tensor, other_is_earlier: Tensor) -> Tensor:
    return (other > own) | ((other == own) & other_is_earlier)
