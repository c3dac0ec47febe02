"""A metric that needs no camera: 40-point average precision of footprints."""

from collections.abc import Mapping, Sequence

import numpy as np

from pillars.geometry import wrap_angle
from pillars.geometry.kernels import footprint_ious
from pillars.metrics.base import DetectionMetric, Scores, Table, envelope
from pillars.structures import Detections, Objects

_VEHICLE_LENGTH = 3.0  # metres from which a class is vehicle-sized
_RECALLS = np.arange(1, 41) / 40


class LidarMetric(DetectionMetric):
    """Takes `Objects` and `Detections`. Vehicle-sized classes match from IoU 0.5, others from
    0.25. Classes with no labels stay out of the mean."""

    title = "Bird's-eye AP (40 points), as fractions"

    def score(self, truths: Sequence[Objects], founds: Sequence[Detections]) -> Scores:
        scores, aps = {}, []
        for label, kind in enumerate(self.classes):
            least_iou = 0.5 if kind.size[0] >= _VEHICLE_LENGTH else 0.25
            labelled = [truth.boxes[truth.labels == label] for truth in truths]
            detected = [found.take(found.labels == label) for found in founds]
            total = sum(map(len, labelled))
            if not total:
                self.notes.append(f"{kind.name} has no labels here, and is left out of the mean.")
                continue
            pairs = zip(labelled, detected, strict=True)
            errors = np.concatenate([_heading_errors(*pair, least_iou) for pair in pairs])
            errors = errors[
                np.argsort(-np.concatenate([d.scores for d in detected]), kind="stable")
            ]
            hits = np.cumsum(~np.isnan(errors))
            precision = np.append(envelope(hits / np.arange(1, len(hits) + 1)), 0)
            aps.append(precision[np.searchsorted(hits / total, _RECALLS - 1e-9)].mean())
            scores[f"{kind.name}/AP"] = aps[-1]
            if hits.any():
                scores[f"{kind.name}/heading_error"] = np.nanmean(errors)
            else:
                self.notes.append(
                    f"{kind.name}: none of {len(errors)} detections reached IoU {least_iou} with"
                    f" any of {total} labels."
                )
        return {"mAP": float(np.mean(aps)) if aps else 0.0} | scores

    def table(self, scores: Mapping[str, float]) -> Table:
        keys = ("AP", "heading_error")
        rows = [
            [
                c.name,
                *(
                    f"{scores[k]:.3f}" if (k := f"{c.name}/{key}") in scores else "-"
                    for key in keys
                ),
            ]
            for c in self.classes
        ]
        return ["Class", "AP", "Heading error (rad)"], [*rows, ["mAP", f"{scores['mAP']:.3f}", ""]]


def _heading_errors(boxes: np.ndarray, found: Detections, least_iou: float) -> np.ndarray:
    """Detections take their best free box by falling score -> (D,) radians, NaN for no match."""
    errors = np.full(len(found), np.nan)
    iou = footprint_ious(found.boxes, boxes)
    order = np.argsort(-found.scores, kind="stable")
    for row in order[iou.max(1, initial=0)[order] >= least_iou]:
        best = iou[row].argmax()
        if iou[row, best] >= least_iou:
            errors[row] = abs(wrap_angle(found.boxes[row, 6] - boxes[best, 6]))
            iou[:, best] = 0
    return errors
