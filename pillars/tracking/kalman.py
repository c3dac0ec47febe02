"""A Kalman filter for constant velocity on the ground. The state is x, y, vx, vy."""

import math

import numpy as np

from pillars.cpu.kernel import kernel

POSITION, VELOCITY = 0, 2  # where each pair starts in the state


@kernel
def predict(state: np.ndarray, covariance: np.ndarray, seconds: float) -> None:
    for axis in range(2):
        state[axis] += seconds * state[axis + 2]
        for other in range(4):
            covariance[axis, other] += seconds * covariance[axis + 2, other]
    for axis in range(2):
        for other in range(4):
            covariance[other, axis] += seconds * covariance[other, axis + 2]


@kernel
def add_noise(
    covariance: np.ndarray, yaw: float, along: float, across: float, seconds: float
) -> None:
    """Variances of velocity, along a heading and across it, that built up over `seconds`."""
    cos, sin = math.cos(yaw), math.sin(yaw)
    for row in range(4):
        for column in range(4):
            ahead = (sin if row % 2 else cos) * (sin if column % 2 else cos)
            variance = (along - across) * ahead + across * (row % 2 == column % 2)
            integrals = (row < 2) + (column < 2)
            covariance[row, column] += variance * seconds**integrals / (integrals + 1)


@kernel
def observe(
    state: np.ndarray, covariance: np.ndarray, first: int, values: np.ndarray, variance: float
) -> None:
    """Take in a measured `POSITION` or `VELOCITY`, one axis after the other."""
    for axis in range(first, first + 2):
        shared, total = covariance[axis].copy(), covariance[axis, axis] + variance
        surprise = values[axis - first] - state[axis]
        for row in range(4):
            state[row] += shared[row] / total * surprise
            for column in range(4):
                covariance[row, column] -= shared[row] * shared[column] / total


@kernel(inline="always")
def surprise(covariance: np.ndarray, dx: float, dy: float, variance: float) -> float:
    """The negative log-likelihood, but for a constant, of a position so far from the state's."""
    xx, xy, yy = covariance[0, 0] + variance, covariance[0, 1], covariance[1, 1] + variance
    determinant = xx * yy - xy * xy
    return (
        (yy * dx * dx - 2 * xy * dx * dy + xx * dy * dy) / determinant + math.log(determinant)
    ) / 2
