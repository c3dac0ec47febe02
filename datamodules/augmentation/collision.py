import numpy as np

from pillars.geometry.kernels import iou_matrix


def collisions(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(N, 7) and (M, 7) boxes -> (N, M) whether their footprints share any area."""
    return iou_matrix(*(np.ascontiguousarray(boxes, np.float64) for boxes in (a, b)), False) > 0
