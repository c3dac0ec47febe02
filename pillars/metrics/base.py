from abc import abstractmethod
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, ClassVar

import numpy as np
from torchmetrics import Metric

from pillars.distributed import gather_on_rank_zero, on_rank_zero
from pillars.errors import InputError
from pillars.task import ObjectClass

Scores = dict[str, float]
Table = tuple[list[str], list[list[str]]]


class DetectionMetric(Metric):
    """Keeps each frame's truth and detections as arrays, and scores them all at once.

    Every process must call `compute`, even with no frames. The first one scores for all.
    """

    title: ClassVar[str] = "Scores"
    headline: ClassVar[str] = "mAP"  # the score that picks the best checkpoint; higher is better
    perfect: ClassVar[float] = 1.0  # the highest AP: 100 where it is in percent
    benchmark: ClassVar[str] = "lidar"  # the form of truth and detections that `update` takes
    full_state_update = False
    frames: list[tuple[int | None, Any, Any]]

    def __init__(self, classes: Sequence[ObjectClass] = ()) -> None:
        # torchmetrics would gather only tensors, and hang on a process that has none.
        super().__init__(sync_on_compute=False, compute_with_cache=False)
        self.classes = classes
        self.notes: list[str] = []  # what a reader of the last scores should know
        self.add_state("frames", default=[], dist_reduce_fx=None)

    def update(self, truth: Any, found: Any, frame: int | None = None) -> None:
        """Add one frame. Numbered frames are scored in order, and once however often they come."""
        self.frames.append((frame, truth, found))

    def compute(self) -> Scores:
        frames = list(chain.from_iterable(gather_on_rank_zero(self.frames)))
        return on_rank_zero(lambda: self._score_once_each(frames))

    @abstractmethod
    def score(self, truths: Sequence[Any], founds: Sequence[Any]) -> Scores:
        """Flat scores, from a truth and a result for each of at least one frame."""

    def table(self, scores: Mapping[str, float]) -> Table:
        """The header and the rows to print."""
        return ["Score", "Value"], [[key, f"{value:.4g}"] for key, value in scores.items()]

    def class_score(self, scores: Mapping[str, float], name: str) -> float | None:
        """One class's part in the headline, from 0 to 1, if the scores have it."""
        _, mean, setting = self.headline.partition("Mean/")
        score = scores.get(f"{name}/{setting if mean else 'AP'}")
        return None if score is None else score / self.perfect

    def _score_once_each(self, frames: list[tuple[int | None, Any, Any]]) -> Scores:
        numbered = {frame[0]: frame for frame in frames if frame[0] is not None}
        frames = [numbered[n] for n in sorted(numbered)] + [f for f in frames if f[0] is None]
        if not frames:
            raise InputError("There are no frames to score.")
        self.notes = []
        _, truths, founds = zip(*frames, strict=True)
        scores = {key: float(value) for key, value in self.score(truths, founds).items()}
        return scores | {"frames": len(frames)}


def cells(scores: Mapping[str, float], prefix: str, keys: Sequence[str]) -> list[str]:
    """For a table's row; a dash where there is no such score."""
    return [f"{scores[prefix + key]:.3f}" if prefix + key in scores else "-" for key in keys]


def offsets(frames: Sequence[Any]) -> np.ndarray:
    """(F + 1,) where each frame's rows start once the frames are joined, and the total."""
    return np.cumsum([0, *map(len, frames)])


def kept_offsets(starts: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """`offsets` after taking the rows of a mask."""
    return np.searchsorted(np.flatnonzero(kept), starts)


def envelope(precision: np.ndarray) -> np.ndarray:
    """Each value raised to the highest that follows it."""
    return np.maximum.accumulate(precision[::-1])[::-1]
