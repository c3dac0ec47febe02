"""What heads make of the backbone's maps."""

from collections.abc import Sequence

import torch
from torch import Tensor

from pillars.errors import InputError, require_count
from pillars.stages import Level


def head_widths(inputs: Sequence[Level], channels: int | None) -> tuple[int, int]:
    """-> the width of the joined maps, and a head's own: `channels`, or else a sixth of that."""
    width = sum(level.channels for level in inputs)
    channels = channels or max(width // 6, 16)
    require_count("head.channels", channels, most=4096)
    return width, channels


def common_stride(inputs: Sequence[Level]) -> int:
    if len({level.stride for level in inputs}) != 1:
        raise InputError("This head needs a backbone whose maps all have the same stride.")
    return inputs[0].stride


def across_frames(index: Tensor, per_frame: int) -> Tensor:
    """(B, K) positions within each frame -> (B * K,) within the batch."""
    if (size := index.shape[0]) > 1:
        index = index + torch.arange(0, size * per_frame, per_frame, device=index.device)[:, None]
    return index.flatten()
