"""Box voting: each box that NMS keeps becomes the weighted mean of the candidates around it."""

import torch
from torch import Tensor

from pillars.cpu.jit import has_fixed_shapes

LEAST_SCORE = 0.1
_LEAST_OVERLAP = 0.5
_OWN_WEIGHT = 1e-7  # so that a box with no voters stays as it is


def voted(
    kept: Tensor, columns: Tensor, candidates: Tensor, scores: Tensor
) -> tuple[Tensor, Tensor]:
    """(B, M, 7+) kept boxes, with their (B, M) columns of the (B, K, C) scores of (B, K, 7+)
    candidates -> the new boxes, and the (B, M) mean overlap of their voters, from 0.5 to 1.

    A weight falls to 0 at both limits, so rounding moves no box far.
    """
    votes = scores > LEAST_SCORE
    candidates = torch.where(votes.any(2, keepdim=True), candidates, 0)  # they may not be finite
    if scores.is_cpu and not has_fixed_shapes():
        # With the first, so that no runtime meets an empty list.
        needed = votes.any(2).any(0) | (torch.arange(scores.shape[1]) == 0)
        rows = needed.nonzero()[:, 0]
        candidates, scores = candidates.index_select(1, rows), scores.index_select(1, rows)
    strengths = (scores - LEAST_SCORE).clamp(min=0).square().transpose(1, 2)
    strengths = strengths.gather(1, columns[..., None].expand(-1, -1, strengths.shape[2]))

    cos, sin = kept[..., 6:7].cos(), kept[..., 6:7].sin()
    dx, dy = (candidates[:, None, :, axis] - kept[..., axis, None] for axis in (0, 1))
    headings = torch.stack([candidates[..., 6].cos(), candidates[..., 6].sin()], 2)
    alike = cos * headings[:, None, :, 0] + sin * headings[:, None, :, 1]  # -1 if turned round
    # The share of a box that a copy of it at the candidate's centre would cover, less for a turn.
    overlap = (1 - (dx * cos + dy * sin).abs() / kept[..., 3:4]).clamp(min=0)
    overlap = overlap * (1 - (dy * cos - dx * sin).abs() / kept[..., 4:5]).clamp(min=0)
    overlap = overlap * (2 * alike.square() - 1)
    weights = (overlap - _LEAST_OVERLAP).clamp(min=0) * strengths

    total = weights.sum(2, keepdim=True) + _OWN_WEIGHT
    shifts = torch.stack([(weights * dx).sum(2), (weights * dy).sum(2)], 2) / total
    rest = (weights @ candidates[..., 2:] + _OWN_WEIGHT * kept[..., 2:]) / total
    # The axis is averaged, and the majority says which end is the front.
    signed = weights * alike
    axis = signed @ headings + _OWN_WEIGHT * torch.cat([cos, sin], 2)
    x, y = (torch.where(signed.sum(2, keepdim=True) < 0, -axis, axis) / total).split(1, 2)
    parts = [kept[..., :2] + shifts, rest[..., :4], torch.atan2(y, x), rest[..., 5:]]
    return torch.cat(parts, 2), ((weights * overlap).sum(2) + _OWN_WEIGHT) / total[..., 0]
