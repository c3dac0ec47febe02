"""A metric that needs no camera: 40-point average precision of footprints."""

from collections.abc import Mapping, Sequence

import numpy as np

from pillars.geometry import wrap_angle
from pillars.metrics.base import DetectionMetric, Scores, Table, cells
from pillars.metrics.matching import average_precision, least_ious, match
from pillars.structures import Detections, Objects


class LidarMetric(DetectionMetric):
    """Takes `Objects` and `Detections`. Vehicle-sized classes match from IoU 0.5, others from
    0.25. Classes with no labels stay out of the mean."""

    title = "Bird's-eye AP (40 points), as fractions"

    def score(self, truths: Sequence[Objects], founds: Sequence[Detections]) -> Scores:
        least, pairs = least_ious(self.classes), zip(truths, founds, strict=True)
        order = np.argsort(-np.concatenate([found.scores for found in founds]), kind="stable")
        all_errors = np.concatenate([_heading_errors(*pair, least) for pair in pairs])[order]
        called = np.concatenate([found.labels for found in founds])[order]
        labels = np.concatenate([truth.labels for truth in truths])
        scores, aps = {}, []
        for label, kind in enumerate(self.classes):
            errors, total = all_errors[called == label], int((labels == label).sum())
            if not total:
                self.notes.append(f"{kind.name} has no labels here, and is left out of the mean.")
                continue
            hits = ~np.isnan(errors)
            aps.append(average_precision(hits, total))
            scores[f"{kind.name}/AP"] = aps[-1]
            if hits.any():
                scores[f"{kind.name}/heading_error"] = np.nanmean(errors)
            else:
                self.notes.append(
                    f"{kind.name}: none of {len(errors)} detections reached IoU {least[label]} with"
                    f" any of {total} labels."
                )
        return {"mAP": float(np.mean(aps)) if aps else 0.0} | scores

    def table(self, scores: Mapping[str, float]) -> Table:
        keys = ("AP", "heading_error")
        rows = [[c.name, *cells(scores, f"{c.name}/", keys)] for c in self.classes]
        return ["Class", "AP", "Heading error (rad)"], [*rows, ["mAP", f"{scores['mAP']:.3f}", ""]]


def _heading_errors(truth: Objects, found: Detections, least: np.ndarray) -> np.ndarray:
    """-> (D,) radians, NaN for no match."""
    taken = match(truth, found, least)[0]
    return np.abs(wrap_angle(found.boxes[:, 6] - np.append(truth.boxes[:, 6], np.nan)[taken]))
