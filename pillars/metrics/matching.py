"""Which label each detection finds, by the IoU of footprints, and the AP that follows."""

from collections.abc import Sequence

import numpy as np

from pillars.cpu.kernel import kernel
from pillars.geometry.kernels import box_iou
from pillars.metrics.base import envelope
from pillars.structures import Detections, Objects
from pillars.task import VEHICLE_LENGTH, ObjectClass

NONE = -1
VEHICLE_IOU, SMALL_IOU = 0.5, 0.25

_RECALLS = np.arange(1, 41) / 40


def least_ious(classes: Sequence[ObjectClass]) -> np.ndarray:
    """(C,) the IoU from which each class matches."""
    return np.array([VEHICLE_IOU if c.size[0] >= VEHICLE_LENGTH else SMALL_IOU for c in classes])


def match(truth: Objects, found: Detections, least: np.ndarray) -> np.ndarray:
    """Detections take their class's best free label by falling score.

    -> (2, D) rows of `truth`, or NONE: the label that each takes, and for those that take none,
    the label of another class that it covers best.
    """
    boxes, detected = (np.ascontiguousarray(x.boxes, np.float64) for x in (truth, found))
    labels, called = (np.ascontiguousarray(x.labels, np.int64) for x in (truth, found))
    return _match(boxes, labels, detected, called, np.argsort(-found.scores, kind="stable"), least)


def precisions(hits: np.ndarray) -> np.ndarray:
    """(D,) which detections are right, by falling score -> (D,) the best precision from each on."""
    return envelope(np.cumsum(hits) / np.arange(1, len(hits) + 1))


def average_precision(hits: np.ndarray, total: int) -> float:
    """Over 40 recalls, for `total` labels, at least one."""
    reached = np.searchsorted(np.cumsum(hits) / total, _RECALLS - 1e-9)
    return float(np.append(precisions(hits), 0)[reached].mean())


@kernel
def _match(
    boxes: np.ndarray,
    labels: np.ndarray,
    detected: np.ndarray,
    called: np.ndarray,
    order: np.ndarray,
    least: np.ndarray,
) -> np.ndarray:
    rows, free = np.full((2, len(order)), NONE), np.ones(len(boxes), np.bool_)
    for index in order:
        own, own_iou, other, other_iou = NONE, 0.0, NONE, 0.0
        box = detected[index]
        for row in range(len(boxes)):
            iou = box_iou(box, boxes[row], False)
            if labels[row] != called[index]:
                if iou > other_iou:
                    other, other_iou = row, iou
            elif free[row] and iou > own_iou:
                own, own_iou = row, iou
        if 0 <= called[index] < len(least) and own_iou >= least[called[index]]:
            rows[0, index], free[own] = own, False
        elif other_iou >= SMALL_IOU:
            rows[1, index] = other
    return rows
