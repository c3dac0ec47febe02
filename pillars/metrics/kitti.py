"""The KITTI object benchmark's average precision and orientation similarity."""

import math
from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np

from pillars.cpu.kernel import kernel
from pillars.errors import InputError
from pillars.io.kitti import DIFFICULTIES, KittiObjects
from pillars.metrics.base import DetectionMetric, Scores, Table, envelope, offsets
from pillars.metrics.kitti_overlaps import Pairs, overlapping_pairs
from pillars.task import ObjectClass

# The overlap to exceed, and the look-alike class that absorbs detections without counting.
_RULES = {"Car": (0.7, "van"), "Pedestrian": (0.5, "person_sitting"), "Cyclist": (0.5, "")}
_VIEWS = ("2d", "bev", "3d")
_SLOTS = 41
_COUNTS, _ABSORBS, _ABSENT = 0, 1, -1


class KittiMetric(DetectionMetric):
    """Takes two `KittiObjects`. Keys are like `Car/3d/moderate/R40`, in percent."""

    title = "KITTI average precision, in percent"
    perfect = 100.0
    headline = "Mean/3d/moderate/R40"
    benchmark = "kitti"

    def __init__(self, classes: Sequence[ObjectClass] = ()) -> None:
        super().__init__(classes)
        wanted = {kind.name.lower() for kind in classes}
        self.names = [name for name in _RULES if name.lower() in wanted or not classes]
        if not self.names:
            raise InputError(f"KITTI scores only {', '.join(_RULES)}. Use metric=lidar.")

    def score(self, truths: Sequence[KittiObjects], founds: Sequence[KittiObjects]) -> Scores:
        truth, found = KittiObjects.join(truths), KittiObjects.join(founds)
        truth_names, found_names = np.char.lower(truth.names), np.char.lower(found.names)
        pairs, in_dont_care = overlapping_pairs(truth, found, offsets(truths), offsets(founds))
        scores = {}
        for name, difficulty in product(self.names, DIFFICULTIES):
            least, look_alike = _RULES[name]
            own = truth_names == name.lower()
            label_roles = np.where(own | (truth_names == look_alike), _ABSORBS, _ABSENT)
            label_roles[own & truth.within(difficulty)] = _COUNTS
            roles = np.where(found_names == name.lower(), _COUNTS, _ABSENT)
            roles[found.image_heights < DIFFICULTIES[difficulty][0]] = _ABSORBS
            if difficulty == "moderate":
                self._note_few_labels(name, own.sum(), (label_roles == _COUNTS).sum())
            for view, (labels, detections, overlaps) in zip(_VIEWS, pairs, strict=True):
                live = (
                    (overlaps > least)
                    & (label_roles[labels] != _ABSENT)
                    & (roles[detections] != _ABSENT)
                )
                excused = (in_dont_care > least) & (view == "2d")
                live_pairs = Pairs(labels[live], detections[live], overlaps[live])
                precision, similarity = _curves(
                    live_pairs, label_roles, roles, excused, truth, found
                )
                curves = {view: precision} | ({"aos": similarity} if view == "2d" else {})
                for kind, curve in curves.items():
                    scores[f"{name}/{kind}/{difficulty}/R40"] = 100 * curve[1:].mean()
                    scores[f"{name}/{kind}/{difficulty}/R11"] = 100 * curve[::4].mean()
        for view in ("bev", "3d"):
            key = f"{view}/moderate/R40"
            scores[f"Mean/{key}"] = np.mean([scores[f"{name}/{key}"] for name in self.names])
        return scores

    def table(self, scores: Mapping[str, float]) -> Table:
        columns = list(product(("R40", "R11"), DIFFICULTIES))
        rows = [
            [name, view, *(f"{scores[f'{name}/{view}/{d}/{points}']:.2f}" for points, d in columns)]
            for name, view in product(self.names, (*_VIEWS, "aos"))
        ]
        return ["Class", "View", *(f"{points}\n{level}" for points, level in columns)], rows

    def _note_few_labels(self, name: str, labels: int, counted: int) -> None:
        if labels and not counted:
            self.notes.append(
                f"All {labels} {name} labels are too small in the image, occluded or truncated to"
                " count as moderate. For data with no camera, use metric=lidar."
            )
        elif counted < _SLOTS:
            self.notes.append(
                f"{name} has {counted} moderate labels. Under {_SLOTS}, the official rule keeps"
                " even a perfect detector below 100."
            )


def _curves(
    pairs: Pairs,
    label_roles: np.ndarray,
    roles: np.ndarray,
    excused: np.ndarray,
    truth: KittiObjects,
    found: KittiObjects,
) -> tuple[np.ndarray, np.ndarray]:
    """(41,) precision and (41,) orientation similarity; zero at recalls that are not reached."""
    scores = found.scores[pairs.detections]
    counts = (label_roles[pairs.labels] == _COUNTS) & (roles[pairs.detections] == _COUNTS)
    agreement = (1 + np.cos(truth.alpha[pairs.labels] - found.alpha[pairs.detections])) / 2
    # Pass one matches by score, to find the cut-offs. Pass two matches by overlap at each of
    # them, and takes a detection that is too small only for want of a better one.
    first = _match(pairs.labels, pairs.detections, scores, len(found))
    preference = np.where(roles[pairs.detections] == _COUNTS, pairs.overlaps, 0)
    punishable = (roles == _COUNTS) & ~excused
    punishable_scores = found.scores[punishable]
    precision, similarity = np.zeros((2, _SLOTS))
    for slot, cut in enumerate(_cut_offs(scores[first & counts], (label_roles == _COUNTS).sum())):
        allowed = np.where(scores >= cut, preference, -np.inf)
        matched = _match(pairs.labels, pairs.detections, allowed, len(found))
        hits = matched & counts
        false = (punishable_scores >= cut).sum() - punishable[pairs.detections[matched]].sum()
        claimed = max(hits.sum() + false, 1)
        precision[slot], similarity[slot] = hits.sum() / claimed, agreement[hits].sum() / claimed
    return envelope(precision), envelope(similarity)


def _cut_offs(hit_scores: np.ndarray, labels: int) -> list[float]:
    """The scores at which recall is nearest to 0, 1/40, 2/40 and so on."""
    cuts, wanted, labels = [], 0.0, int(labels)
    for rank, score in enumerate(np.sort(hit_scores)[::-1].tolist(), 1):
        if rank == len(hit_scores) or (rank + 1) / labels - wanted >= wanted - rank / labels:
            cuts.append(score)
            wanted += 1 / (_SLOTS - 1)
    return cuts


@kernel
def _match(
    labels: np.ndarray, detections: np.ndarray, preference: np.ndarray, count: int
) -> np.ndarray:
    """Labels, in file order, take their most preferred free detection -> which pairs matched."""
    matched, taken = np.zeros(len(labels), np.bool_), np.zeros(count, np.bool_)
    best, most = -1, -math.inf
    for pair in range(len(labels)):
        if preference[pair] > most and not taken[detections[pair]]:
            best, most = pair, preference[pair]
        if best >= 0 and (pair + 1 == len(labels) or labels[pair + 1] != labels[pair]):
            matched[best] = taken[detections[best]] = True
            best, most = -1, -math.inf
    return matched
