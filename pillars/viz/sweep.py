"""The scores of a sweep's jobs."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from pillars.io.curves import Curves


def sweep_chart(
    jobs: Sequence[str], scores: Sequence[float | None], curves: Sequence[Curves], measure: str
) -> Figure:
    """A bar per job and, for training, the loss and the score over the steps in the bars' colours.
    A score of None marks a job that has none."""
    heights = [min(1.2 + 0.35 * len(jobs), 200)]
    if any(each.get("loss") for each in curves):
        heights.append(3.5)
    figure = Figure(figsize=(10, sum(heights)), layout="constrained")
    rows = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    colours = [f"C{number}" for number in range(len(jobs))]
    if len(rows) > 1:
        _draw_curves(rows[1], curves, colours, measure)
    axes = rows[0].add_subplot()
    axes.set_xlabel(measure, parse_math=False)
    bars = axes.barh(range(len(jobs)), [score or 0 for score in scores], color=colours)
    axes.bar_label(bars, ["no score" if s is None else f"{s:.4g}" for s in scores], padding=3)
    axes.set_yticks(range(len(jobs)), [job[:70] for job in jobs], parse_math=False)
    axes.invert_yaxis()
    axes.margins(x=0.15)
    axes.set_xlim(left=min(0, *(score or 0 for score in scores)))
    return figure


def speed_chart(jobs: Mapping[str, tuple[float, float]], measure: str) -> Figure:
    """A dot per job, at its frames a second and its score."""
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.add_subplot()
    axes.set_xlabel("Frames a second")
    axes.set_ylabel(measure, parse_math=False)
    for job, place in jobs.items():
        axes.plot(*place, "o", color="C0")
        axes.annotate(
            job[:70], place, (0, 7), textcoords="offset points", ha="center", parse_math=False
        )
    axes.margins(0.25, 0.15)
    axes.grid(alpha=0.3)
    return figure


def _draw_curves(row: Any, curves: Sequence[Curves], colours: Sequence[str], measure: str) -> None:
    titles = {"loss": "Training loss", "score": measure}
    for axes, (name, title) in zip(row.subplots(1, 2), titles.items(), strict=True):
        for each, colour in zip(curves, colours, strict=True):
            points = sorted(p for p in each.get(name, {}).items() if p[1] is not None)
            marker = "o" if len(points) < 30 else ""
            axes.plot(*zip(*points, strict=True), color=colour, marker=marker, markersize=3)
        axes.set_xlabel("Step")
        axes.set_ylabel(title, parse_math=False)
        axes.grid(alpha=0.3)
