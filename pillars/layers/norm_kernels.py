"""BatchNorm's passes over (N, C) rows, fused for the CPU. They are tested against torch."""

import numpy as np
from numba import prange

from pillars.cpu.jit import narrowed, threaded, widened

PARTS = 16  # sums are taken in this many runs of rows, however many threads share them


@threaded
def moments(rows: np.ndarray, counts: np.ndarray, sums: np.ndarray) -> None:
    """Add the values and their squares to (PARTS, 2, C) `sums`. Empty `counts` are all 1."""
    for part in prange(PARTS):
        first, second = np.zeros(rows.shape[1]), np.zeros(rows.shape[1])
        for row in range(part * len(rows) // PARTS, (part + 1) * len(rows) // PARTS):
            count = np.float64(counts[row]) if len(counts) else 1.0
            for channel in range(rows.shape[1]):
                value = np.float64(widened(rows[np.uint64(row), channel]))
                first[channel] += count * value
                second[channel] += count * value * value
        for channel in range(rows.shape[1]):
            sums[part, 0, channel], sums[part, 1, channel] = first[channel], second[channel]


@threaded
def normalise(rows: np.ndarray, form: np.ndarray, floor: float, out: np.ndarray) -> None:
    """`form` is (3, C): the mean, the scale and the bias."""
    mean, scale, bias = form[0], form[1], form[2]
    for row in prange(len(rows)):
        for channel in range(rows.shape[1]):
            value = (widened(rows[row, channel]) - mean[channel]) * scale[channel] + bias[channel]
            out[row, channel] = narrowed(floor if value < floor else value, out)


@threaded
def gradient_sums(
    rows: np.ndarray, form: np.ndarray, floor: float, grad: np.ndarray, sums: np.ndarray
) -> None:
    """(PARTS, 2, C): the gradient past the ReLU times the centred value, and alone."""
    mean, scale, bias = form[0], form[1], form[2]
    for part in prange(PARTS):
        first, second = np.zeros(rows.shape[1]), np.zeros(rows.shape[1])
        for row in range(part * len(rows) // PARTS, (part + 1) * len(rows) // PARTS):
            for channel in range(rows.shape[1]):
                centred = widened(rows[np.uint64(row), channel]) - mean[channel]
                passed = widened(grad[np.uint64(row), channel])
                passed *= centred * scale[channel] + bias[channel] > floor
                first[channel] += passed * centred
                second[channel] += passed
        for channel in range(rows.shape[1]):
            sums[part, 0, channel], sums[part, 1, channel] = first[channel], second[channel]


@threaded
def gradients(
    rows: np.ndarray,
    form: np.ndarray,
    floor: float,
    grad: np.ndarray,
    counts: np.ndarray,
    line: np.ndarray,
    out: np.ndarray,
) -> None:
    """`line` is (2, C): the slope and the shift of what reaches a value through the statistics."""
    mean, scale, bias, slope, shift = form[0], form[1], form[2], line[0], line[1]
    for row in prange(len(rows)):
        count = counts[row] if len(counts) else np.float32(1)
        for channel in range(rows.shape[1]):
            centred = widened(rows[row, channel]) - mean[channel]
            passed = widened(grad[row, channel]) * (
                centred * scale[channel] + bias[channel] > floor
            )
            value = passed * scale[channel] + count * (centred * slope[channel] + shift[channel])
            out[row, channel] = narrowed(value, out)
