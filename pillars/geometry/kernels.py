"""Geometry compiled for the CPU. Overlap and suppression are tested against their tensor twins."""

import math

import numpy as np
from torch import Tensor

from pillars.cpu.kernel import kernel
from pillars.geometry.boxes import CORNERS


def as_array(tensor: Tensor) -> np.ndarray:
    return tensor.double().contiguous().numpy()


def footprint_ious(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(N, 7) and (M, 7) arrays of any float type -> (N, M) IoU."""
    return iou_matrix(np.array(a, np.float64, order="C"), np.array(b, np.float64, order="C"), False)


@kernel
def _clamp_edge(start: float, end: float, half: float) -> tuple[float, float, float, float]:
    first, last = min(max(start, -half), half), min(max(end, -half), half)
    run = end - start if end != start else 1.0
    enter, leave = (first - start) / run, (last - start) / run
    return first, last, min(max(enter, 0.0), 1.0), min(max(leave, 0.0), 1.0)


@kernel
def _shared_area(a: np.ndarray, b: np.ndarray) -> float:
    shift_x, shift_y = float(b[0]) - a[0], float(b[1]) - a[1]
    cos, sin = math.cos(float(a[6])), math.sin(float(a[6]))
    centre_x, centre_y = shift_x * cos + shift_y * sin, shift_y * cos - shift_x * sin
    cos, sin = math.cos(float(b[6]) - a[6]), math.sin(float(b[6]) - a[6])
    area = x = y = 0.0
    for corner in range(5):
        along, across = CORNERS[corner % 4][0] * b[3], CORNERS[corner % 4][1] * b[4]
        next_x = centre_x + along * cos - across * sin
        next_y = centre_y + along * sin + across * cos
        if corner:
            y_start, y_end, enter, leave = _clamp_edge(y, next_y, a[4] / 2)
            run = next_x - x
            x_start, x_end, enter, leave = _clamp_edge(x + enter * run, x + leave * run, a[3] / 2)
            area += (x_end + (x_start - x_end) * (enter + leave) / 2) * (y_end - y_start)
        x, y = next_x, next_y
    return area


@kernel(inline="always")
def box_iou(a: np.ndarray, b: np.ndarray, volume: bool) -> float:
    """The IoU of two (7,) boxes: of their footprints, or of their volumes."""
    reach = (a[3] + a[4] + b[3] + b[4]) / 2
    if abs(a[0] - b[0]) > reach or abs(a[1] - b[1]) > reach:
        return 0.0
    size_a, size_b = float(a[3]) * a[4], float(b[3]) * b[4]
    shared = min(_shared_area(a, b), size_a, size_b)
    if not shared > 1e-12:  # all that rounding leaves of boxes that do not meet
        return 0.0
    if volume:
        height = min((float(a[5]) + b[5]) / 2 - abs(float(a[2]) - b[2]), a[5], b[5])
        if not height > 0:
            return 0.0
        shared, size_a, size_b = shared * height, size_a * a[5], size_b * b[5]
    return shared / (size_a + size_b - shared)


@kernel
def iou_matrix(a: np.ndarray, b: np.ndarray, volume: bool) -> np.ndarray:
    """(N, 7) and (M, 7) boxes -> (N, M) IoU."""
    matrix = np.empty((len(a), len(b)))
    for row in range(len(a)):
        for column in range(len(b)):
            matrix[row, column] = box_iou(a[row], b[column], volume)
    return matrix


@kernel
def greedy_nms(
    boxes: np.ndarray, order: np.ndarray, threshold: float, by_distance: bool
) -> np.ndarray:
    """Visit (K, 7) boxes in `order` -> (K,) whether no earlier survivor clashes with each."""
    survives = np.zeros(len(boxes), np.bool_)
    survivors = np.empty_like(boxes)
    count = 0
    for index in order:
        box = boxes[index]
        for earlier in range(count):
            other = survivors[earlier]
            if by_distance:
                if (box[0] - other[0]) ** 2 + (box[1] - other[1]) ** 2 <= threshold**2:
                    break
            elif box_iou(other, box, False) > threshold:
                break
        else:
            survives[index] = True
            for value in range(7):
                survivors[count, value] = box[value]
            count += 1
    return survives


@kernel
def points_in_boxes(points: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """(N, 3+) points and (M, 7) boxes -> (M, N) whether each point is in each box."""
    inside = np.empty((len(boxes), len(points)), np.bool_)
    xs, ys, zs = points[:, 0].copy(), points[:, 1].copy(), points[:, 2].copy()
    for row in range(len(boxes)):
        x, y, z, length, width, height, yaw = boxes[row]
        cos, sin = math.cos(yaw), math.sin(yaw)
        for index in range(len(points)):
            dx, dy = xs[index] - x, ys[index] - y
            inside[row, index] = (
                (2 * abs(dx * cos + dy * sin) <= length)
                & (2 * abs(dy * cos - dx * sin) <= width)
                & (2 * abs(zs[index] - z) <= height)
            )
    return inside
