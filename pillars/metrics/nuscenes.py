"""The nuScenes detection score."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pillars.cpu.kernel import kernel
from pillars.io.nuscenes import CLASSES, NuScenesBoxes
from pillars.metrics.base import DetectionMetric, Scores, Table, cells, kept_offsets, offsets

ERRORS = ("ATE", "ASE", "AOE", "AVE", "AAE")
_DISTANCES = (0.5, 1.0, 2.0, 4.0)
_ERROR_DISTANCE = 2.0
_RANGES = np.array([50, 50, 50, 50, 50, 40, 40, 40, 30, 30])  # metres, in the order of CLASSES
_UNDEFINED = {"traffic_cone": ("AOE", "AVE", "AAE"), "barrier": ("AVE", "AAE")}
_IS_CYCLE = np.isin(CLASSES, ["bicycle", "motorcycle"])
_RECALLS = np.linspace(0, 1, 101)
_FIRST_SLOT, _LEAST_PRECISION = 11, 0.1


@dataclass(frozen=True, eq=False)
class NuScenesTruth:
    """A sample's labels that have a LiDAR or radar point, and what limits the scored area."""

    objects: NuScenesBoxes
    ego: np.ndarray  # (2,) the vehicle's position
    racks: np.ndarray  # (R, 3, 4) maps from the global frame that make each rack a unit cube

    def scored(self, boxes: NuScenesBoxes) -> NuScenesBoxes:
        """Those that are in range, and not cycles in a rack."""
        keep = np.hypot(*(boxes.boxes[:, :2] - self.ego).T) < _RANGES[boxes.labels]
        if len(self.racks):
            cycles = np.flatnonzero(_IS_CYCLE[boxes.labels])
            in_racks = self.racks[:, :, :3] @ boxes.boxes[cycles, :3].T + self.racks[:, :, 3:]
            keep[cycles[(np.abs(in_racks).max(1) <= 0.5).any(0)]] = False
        return boxes.take(np.flatnonzero(keep))


class NuScenesMetric(DetectionMetric):
    """Takes `NuScenesTruth` and `NuScenesBoxes`. All ten classes count, labelled or not."""

    title = "nuScenes detection scores, as fractions"
    headline = "NDS"
    benchmark = "nuscenes"

    def score(self, truths: Sequence[NuScenesTruth], founds: Sequence[NuScenesBoxes]) -> Scores:
        labelled = [truth.scored(truth.objects) for truth in truths]
        detected = [truth.scored(found) for truth, found in zip(truths, founds, strict=True)]
        truth, found = NuScenesBoxes.join(labelled), NuScenesBoxes.join(detected)
        frames = np.repeat(np.arange(len(detected)), [len(part) for part in detected])
        starts = offsets(labelled)
        details: Scores = {}
        for label, name in enumerate(CLASSES):
            own, rows = truth.labels == label, np.flatnonzero(found.labels == label)
            rows = rows[np.argsort(found.scores[rows], kind="stable")[::-1]]  # later ties first
            details |= _class_scores(
                name, truth.take(own), kept_offsets(starts, own), found.take(rows), frames[rows]
            )
        if absent := [name for label, name in enumerate(CLASSES) if label not in truth.labels]:
            self.notes.append(f"Classes with no labels here count with AP 0: {', '.join(absent)}.")
        means: dict[str, Any] = {
            f"m{key}": np.mean(
                [details[k] for name in CLASSES if (k := f"{name}/{key}") in details]
            )
            for key in ("AP", *ERRORS)
        }
        nds = (5 * means["mAP"] + sum(max(0, 1 - means[f"m{error}"]) for error in ERRORS)) / 10
        return {"NDS": nds} | means | details

    def table(self, scores: Mapping[str, float]) -> Table:
        keys = ("AP", *ERRORS)
        rows = [[name, *cells(scores, f"{name}/", keys)] for name in CLASSES]
        totals = [["mean (mAP, ...)", *cells(scores, "m", keys)], ["NDS", f"{scores['NDS']:.3f}"]]
        return ["Class", *keys], rows + totals


def _class_scores(
    name: str, truth: NuScenesBoxes, starts: np.ndarray, found: NuScenesBoxes, frames: np.ndarray
) -> Scores:
    """`found` is by falling score; `frames` says where each was found."""
    aps = dict.fromkeys(_DISTANCES, 0.0)
    errors = {key: 1.0 for key in ERRORS if key not in _UNDEFINED.get(name, ())}
    for distance in _DISTANCES:
        matches = _match(truth.boxes, starts, found.boxes, frames, distance)
        if not (hit := matches >= 0).any():
            continue
        hits = np.cumsum(hit)
        recall = hits / len(truth)
        precision = np.interp(_RECALLS, recall, hits / np.arange(1, len(hits) + 1), right=0)
        useful = (precision[_FIRST_SLOT:] - _LEAST_PRECISION).clip(0)
        aps[distance] = useful.mean() / (1 - _LEAST_PRECISION)
        if distance == _ERROR_DISTANCE:
            cuts = np.trim_zeros(np.interp(_RECALLS, recall, found.scores, right=0), "b")
            if len(cuts := cuts[_FIRST_SLOT:]):
                values = _errors(name, truth.take(matches[hit]), found.take(hit))
                rising = found.scores[hit][::-1]
                errors = {
                    k: np.interp(cuts, rising, _running_mean(values[k])[::-1]).mean()
                    for k in errors
                }
    scores = {"AP": float(np.mean(list(aps.values()))), **errors}
    scores |= {f"AP/{distance}": ap for distance, ap in aps.items()}
    return {f"{name}/{key}": value for key, value in scores.items()}


def _errors(name: str, truth: NuScenesBoxes, found: NuScenesBoxes) -> dict[str, np.ndarray]:
    """The five errors of each matched pair; NaN where the truth is unknown."""
    a, b = truth.boxes, found.boxes
    shared = np.minimum(a[:, 3:6], b[:, 3:6]).prod(1)
    period = math.pi if name == "barrier" else 2 * math.pi
    return {
        "ATE": np.hypot(*(a[:, :2] - b[:, :2]).T),
        "ASE": 1 - shared / (a[:, 3:6].prod(1) + b[:, 3:6].prod(1) - shared),
        "AOE": np.abs((a[:, 6] - b[:, 6] + period / 2) % period - period / 2),
        "AVE": np.hypot(*(truth.velocity - found.velocity).T),
        "AAE": np.where(truth.attributes == 0, np.nan, truth.attributes != found.attributes),
    }


def _running_mean(values: np.ndarray) -> np.ndarray:
    known = np.cumsum(~np.isnan(values))
    return np.nancumsum(values) / known.clip(1) if known[-1] else np.ones(len(values))


@kernel
def _match(
    truth: np.ndarray, starts: np.ndarray, found: np.ndarray, frames: np.ndarray, limit: float
) -> np.ndarray:
    """In turn, each detection takes its frame's nearest free label -> (D,) labels, or -1."""
    matches, taken = np.full(len(found), -1), np.zeros(len(truth), np.bool_)
    for row in range(len(found)):
        nearest = limit
        for label in range(starts[frames[row]], starts[frames[row] + 1]):
            dx, dy = truth[label, 0] - found[row, 0], truth[label, 1] - found[row, 1]
            distance = math.sqrt(dx * dx + dy * dy)
            if distance < nearest and not taken[label]:
                nearest, matches[row] = distance, label
        if matches[row] >= 0:
            taken[matches[row]] = True
    return matches
