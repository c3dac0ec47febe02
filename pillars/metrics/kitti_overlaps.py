"""Which of KITTI's labels and detections overlap: in the image, from above and in 3D."""

from typing import NamedTuple

import numpy as np

from pillars.cpu.kernel import kernel
from pillars.geometry.kernels import box_iou
from pillars.io.kitti import KittiObjects


class Pairs(NamedTuple):
    """The labels and detections that overlap enough, ordered by label and then by detection."""

    labels: np.ndarray
    detections: np.ndarray
    overlaps: np.ndarray


def overlapping_pairs(
    truth: KittiObjects, found: KittiObjects, truth_starts: np.ndarray, found_starts: np.ndarray
) -> tuple[list[Pairs], np.ndarray]:
    """The pairs of each view, and (D,) how much of each detection a DontCare region covers."""
    rows, in_dont_care = _overlapping(
        np.column_stack([truth.upright_boxes(), truth.image_boxes]),
        np.column_stack([found.upright_boxes(), found.image_boxes]),
        np.char.lower(truth.names) == "dontcare",
        truth_starts,
        found_starts,
    )
    labels, detections = rows[:, :2].T.astype(np.int64)
    return [Pairs(labels, detections, overlaps) for overlaps in rows[:, 2:].T], in_dont_care


@kernel
def _overlapping(
    truth: np.ndarray,
    found: np.ndarray,
    dont_care: np.ndarray,
    truth_starts: np.ndarray,
    found_starts: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of box and image box -> (P, 5) label, detection and three IoUs, where any is high."""
    rows = [(0.0, 0.0, 0.0, 0.0, 0.0)]  # numba cannot make an array of an empty list
    in_dont_care = np.zeros(len(found))
    for frame in range(len(truth_starts) - 1):
        for label in range(truth_starts[frame], truth_starts[frame + 1]):
            for detection in range(found_starts[frame], found_starts[frame + 1]):
                a, b = truth[label], found[detection]
                wide = max(min(a[9], b[9]) - max(a[7], b[7]), 0.0)
                shared = wide * max(min(a[10], b[10]) - max(a[8], b[8]), 0.0)
                area = max((b[9] - b[7]) * (b[10] - b[8]), 1e-12)
                if dont_care[label]:
                    in_dont_care[detection] = max(in_dont_care[detection], shared / area)
                    continue
                image = shared / (area + (a[9] - a[7]) * (a[10] - a[8]) - shared) if shared else 0.0
                ground = box_iou(a, b, False)
                if max(image, ground) > 0.4:
                    rows.append(
                        (float(label), float(detection), image, ground, box_iou(a, b, True))
                    )
    return np.array(rows)[1:], in_dont_care
