"""Rectangles of cells, of any sizes, walked all at once."""

import torch
from torch import Tensor


def window_cells(columns: Tensor, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The (W,) sides of some windows -> for each of their cells, its window, column and row."""
    sizes = columns * rows
    window = torch.repeat_interleave(sizes)
    offset = torch.arange(len(window), device=sizes.device) - (sizes.cumsum(0) - sizes)[window]
    return window, offset % columns[window], offset // columns[window]
