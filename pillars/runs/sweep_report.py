"""The table, the CSV and the plot that end a sweep."""

import csv
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pillars.console import say, show_table
from pillars.io.curves import Curves
from pillars.io.files import as_text, write_text
from pillars.viz.sweep import speed_chart, sweep_chart


@dataclass(frozen=True)
class Outcome:
    """How one job of a sweep ended."""

    job: str
    overrides: Sequence[str]
    failed: bool
    monitor: str
    scores: Mapping[str, float]
    latency: float | None = None  # milliseconds a frame, if the job measured it
    curves: Curves = field(default_factory=dict)

    @property
    def score(self) -> float | None:
        return self.scores.get(self.monitor)


def report_sweep(outcomes: Sequence[Outcome], folder: Path) -> None:
    if not outcomes:
        return
    shared = set.intersection(*(set(outcome.overrides) for outcome in outcomes))
    varied = [
        " ".join(o.lstrip("+") for o in each.overrides if o not in shared) for each in outcomes
    ]
    header = ["job", "settings", "status", "monitor", "score"]
    figures = [[each.score] for each in outcomes]
    if any(each.latency for each in outcomes):
        header.append("latency_ms")
        figures = [[each.score, each.latency] for each in outcomes]
    rows = [
        [each.job, settings, "failed" if each.failed else "done", each.monitor]
        for each, settings in zip(outcomes, varied, strict=True)
    ]
    simulated = " (SIMULATED data)" if any("simulated" in each.scores for each in outcomes) else ""
    shown = [
        [*row, *("-" if number is None else f"{number:#.4g}" for number in numbers)]
        for row, numbers in zip(rows, figures, strict=True)
    ]
    show_table(f"Sweep{simulated}", header, shown)

    keys = list(dict.fromkeys(key for each in outcomes for key in each.scores))
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(as_text, [*header, *keys]))
    for row, numbers, each in zip(rows, figures, outcomes, strict=True):
        writer.writerow([*map(as_text, row), *numbers, *map(each.scores.get, keys)])
    write_text(folder / "sweep.csv", text.getvalue())

    measure = ", ".join(sorted({each.monitor for each in outcomes} - {""})) + simulated
    labels = [f"{row[0]}: {row[1]}" for row in rows]
    scores, curves = [each.score for each in outcomes], [each.curves for each in outcomes]
    sweep_chart(labels, scores, curves, measure).savefig(folder / "sweep.png")
    places = {
        label: (1000 / each.latency, each.score)
        for label, each in zip(labels, outcomes, strict=True)
        if each.latency and each.score is not None
    }
    if places:
        speed_chart(places, measure).savefig(folder / "speed.png")
    written = "sweep.csv, speed.png" if places else "sweep.csv"
    say(f"{written} and sweep.png are in {folder}")
