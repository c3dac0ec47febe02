"""A split's detections on their way to a metric and to result files."""

import tempfile
from collections import ChainMap
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from pillars.console import say, show_table
from pillars.distributed import gather_on_rank_zero, on_rank_zero
from pillars.errors import InputError
from pillars.metrics.base import DetectionMetric, Scores, Table
from pillars.metrics.official import OfficialScorer
from pillars.reader import Reader
from pillars.structures import Detections, Objects

MARKS = ("simulated", "subset", "region")


class Evaluation:
    """With a `folder`, the results are saved there before they are scored."""

    def __init__(
        self,
        reader: Reader,
        metric: DetectionMetric,
        folder: Path | None = None,
        official: OfficialScorer | None = None,
    ) -> None:
        benchmarks = reader.benchmarks()
        if metric.benchmark not in benchmarks:
            raise InputError(
                f"This metric needs {metric.benchmark} labels, which this dataset lacks. Use"
                f" metric={' or metric='.join(benchmarks)}."
            )
        self.reader, self.metric, self.folder, self.official = reader, metric, folder, official
        self.benchmark = benchmarks[metric.benchmark](reader)
        self.results: dict[int, Any] = {}
        self.scores: Scores = {}  # the latest
        self.scored: Mapping[int, Any] = {}  # the results behind them

    @property
    def is_benchmark(self) -> bool:
        """Whether the metric is official, and so needs a model's own range and limits on boxes."""
        return self.metric.benchmark != "lidar"

    @cached_property
    def _coverage(self) -> list[str]:
        return self.benchmark.notes()

    def add(self, index: int, found: Detections) -> None:
        found = found.for_classes(self.reader.split.task.class_names)
        self._add_result(index, self.benchmark.result(index, found), index)

    def add_saved(self, path: Path) -> None:
        if not path.exists():
            raise InputError(f"results={path} does not exist.")
        for position, (index, result) in enumerate(self.benchmark.read(path).items()):
            self._add_result(index, result, position)

    def finish(self) -> Scores:
        """Score what was added, and start afresh. Every process must call it."""
        results: Mapping[int, Any] = self.results
        if self.folder is not None:
            parts = gather_on_rank_zero(self.results)
            results = dict(sorted(ChainMap(*parts).items())) if len(parts) > 1 else self.results
            on_rank_zero(lambda: self._write(results))
        self.scores = {}
        if self.reader.labelled:
            if self.official is None:
                scores = self.metric.compute()
            else:
                scores = on_rank_zero(lambda: self._ask_kit(results))
            subset = self.reader.subset or scores["frames"] < len(self.reader) + self.reader.skipped
            limited = self.reader.region is not None
            self.scores = marked(
                scores, simulated=self.reader.simulated, subset=subset, region=limited
            )
            self.metric.notes += self._coverage
        self.scored, self.results = results, {}
        self.metric.reset()
        return self.scores

    def boxes(self, index: int) -> tuple[Objects, Detections]:
        """A scored frame's labels and detections, in the LiDAR's frame whatever the benchmark."""
        found = self.benchmark.detections(index, self.scored[index])
        return self.reader.objects(index), found.for_classes(self.reader.split.task.class_names)

    def _add_result(self, index: int, result: Any, position: int) -> None:
        self.scored, self.results[index] = {}, result  # so that only one set is held
        if self.reader.labelled and self.official is None:
            self.metric.update(self.benchmark.truth(index), result, position)

    def _write(self, results: Mapping[int, Any]) -> None:
        assert self.folder is not None
        if not self.reader.labelled:
            require_whole_submission(self.reader, len(results))
        say(f"Results are in {self.benchmark.write(results, self.folder)}")

    def _ask_kit(self, results: Mapping[int, Any]) -> Scores:
        assert self.official is not None
        with tempfile.TemporaryDirectory() as scratch:
            arguments = self.benchmark.kit_arguments(results, Path(scratch))
            scores = self.official(self.metric.benchmark, *arguments)
        return scores | {"frames": len(results)}


def require_whole_submission(reader: Reader, frames: int) -> None:
    if frames < len(reader) + reader.skipped:
        raise InputError(
            "A submission needs every frame of its split, and some would be missing."
            " Complete the download, and do not skip or limit frames."
        )


def marked(scores: Scores, **marks: bool) -> Scores:
    """The scores, with those of the marks that hold."""
    return scores | {mark: True for mark, holds in marks.items() if holds}


def score_table(metric: DetectionMetric, scores: Scores) -> tuple[str, Table]:
    title = f"{metric.title}, on {scores['frames']} frames"
    if "simulated" in scores:
        title += " of SIMULATED data"
    if "region" in scores:
        title += ", within dataset.region"
    if "subset" in scores:
        title += " (a SUBSET: not comparable with published scores)"
    return title, metric.table({k: v for k, v in scores.items() if k not in (*MARKS, "frames")})


def report(metric: DetectionMetric, scores: Scores) -> None:
    title, table = score_table(metric, scores)
    show_table(title, *table)
    for note in metric.notes:
        say(f"Note: {note}")
