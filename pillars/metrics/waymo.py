"""The Waymo Open Dataset's AP and heading-weighted APH."""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np

from pillars.io.waymo.objects import CLASSES, WaymoBoxes
from pillars.metrics.base import DetectionMetric, Scores, Table, kept_offsets, offsets
from pillars.metrics.hungarian import count_matches

BANDS = {"": (0, np.inf), "/0-30": (0, 30), "/30-50": (30, 50), "/50-inf": (50, np.inf)}
RANKED = ("Vehicle", "Pedestrian", "Cyclist")  # signs are scored only if some were detected

_KEYS = ("L1/AP", "L1/APH", "L2/AP", "L2/APH")
_CUTS = (np.arange(101) * 0.01).astype(np.float32)
_FEW_POINTS = 5
_MAX_RECALL_GAP = np.float32(0.05)
_FRAMES_AT_ONCE = 500  # bounds the memory


class WaymoMetric(DetectionMetric):
    """Takes two `WaymoBoxes`. Keys are like `Vehicle/L2/APH` and `Vehicle/L2/APH/30-50`."""

    title = "Waymo 3D AP and APH, as fractions"
    headline = "Mean/L2/APH"
    benchmark = "waymo"

    def score(self, truths: Sequence[WaymoBoxes], founds: Sequence[WaymoBoxes]) -> Scores:
        chunks = (slice(i, i + _FRAMES_AT_ONCE) for i in range(0, len(truths), _FRAMES_AT_ONCE))
        counts = np.sum([_count(truths[chunk], founds[chunk]) for chunk in chunks], 0)
        signs = any((found.types == 1 + CLASSES.index("Sign")).any() for found in founds)
        scores = {}
        for name in CLASSES if signs else RANKED:
            for band, totals in zip(BANDS, counts[CLASSES.index(name)], strict=True):
                hits, headings, false, *misses = totals
                claimed = (hits + false).clip(1)
                for level, missed in zip(("L1", "L2"), misses, strict=True):
                    recall = hits / (hits + missed).clip(1)
                    scores[f"{name}/{level}/AP{band}"] = _area(recall, hits / claimed)
                    scores[f"{name}/{level}/APH{band}"] = _area(recall, headings / claimed)
        return with_means(scores)

    def table(self, scores: Mapping[str, float]) -> Table:
        rows = [
            [name, band[1:] or "all", *(f"{scores[f'{name}/{key}{band}']:.4f}" for key in _KEYS)]
            for name, band in product((*CLASSES, "Mean"), BANDS)
            if f"{name}/L1/AP{band}" in scores
        ]
        return ["Class", "Range (m)", *_KEYS], rows


def with_means(scores: Scores) -> Scores:
    means = {f"Mean/{k}": float(np.mean([scores[f"{n}/{k}"] for n in RANKED])) for k in _KEYS}
    return means | scores


def _count(truths: Sequence[WaymoBoxes], founds: Sequence[WaymoBoxes]) -> np.ndarray:
    """(classes, bands, 5, cuts): hits, their heading accuracy, false alarms, L1 and L2 misses."""
    truth, found = WaymoBoxes.join(truths), WaymoBoxes.join(founds)
    truth_starts, found_starts = offsets(truths), offsets(founds)
    easy = np.where(truth.difficulty > 0, truth.difficulty == 1, truth.points > _FEW_POINTS)
    last_cuts = np.searchsorted(_CUTS, found.scores, "right") - 1
    truth_range, found_range = (np.linalg.norm(b.boxes[:, :3], axis=1) for b in (truth, found))
    counts = np.zeros((len(CLASSES), len(BANDS), 5, len(_CUTS)))
    for (kind, name), (band, (near, far)) in product(enumerate(CLASSES), enumerate(BANDS.values())):
        labels = (truth.types == kind + 1) & (truth_range >= near) & (truth_range < far)
        labels &= truth.points > 0
        rows = (found.types == kind + 1) & (found_range >= near) & (found_range < far)
        rows &= last_cuts >= 0
        gains = count_matches(
            # The official op works on single-precision boxes.
            truth.boxes[labels].astype(np.float32).astype(np.float64),
            easy[labels],
            kept_offsets(truth_starts, labels),
            found.boxes[rows].astype(np.float32).astype(np.float64),
            last_cuts[rows],
            ~found.unlabelled[rows],
            kept_offsets(found_starts, rows),
            0.7 if name == "Vehicle" else 0.5,
            len(_CUTS),
        )
        hits, headings, false, easy_hits = np.cumsum(gains[:, ::-1], 1)[:, ::-1]
        misses = easy[labels].sum() - easy_hits, labels.sum() - hits
        counts[kind, band] = hits, headings, false, *misses
    return counts


def _area(recalls: np.ndarray, precisions: np.ndarray) -> float:
    """Trapezoids under the precision envelope. A wide gap in recall is bridged at its lower
    precision, and recall 0 takes its neighbour's. Single precision decides what is wide."""
    recalls = recalls.astype(np.float32)
    curve, best, last = [], 0.0, np.float32(0)
    for recall in np.unique(np.append(recalls, last))[::-1]:
        while last - recall > _MAX_RECALL_GAP + np.float32(1e-6):
            last -= _MAX_RECALL_GAP
            curve.append((last, best))
        if recall > 0:
            best = max(best, precisions[recalls == recall].max())
        curve.append((last := recall, best))
    x, y = np.array(curve).T
    return float(((x[:-1] - x[1:]) * (y[:-1] + y[1:])).sum() / 2)
