"""When a class's AP is near zero: the step at which its objects were lost."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pillars.console import say, show_table
from pillars.diagnosis.frames import FrameView
from pillars.diagnosis.funnel import Funnel
from pillars.errors import InputError
from pillars.metrics.base import Scores, Table
from pillars.metrics.evaluation import Evaluation
from pillars.network import Network
from pillars.viz.page import Shaded

NEAR_ZERO = 0.05  # as a fraction

# Each step's name, and what to say if most are lost there.
_STEPS = {
    "known": ("Of a class that the model has", "are of a class that the model does not detect."),
    "range": ("Inside the grid's range", "lie outside the range. Check dataset.grid.range."),
    "points": (
        "With a point in range",
        "hold no point. Check the labels' frame and convention with `pillars inspect`.",
    ),
    "anchor": (
        "Overlapping an anchor",
        "fit no anchor. Check the class's size in dataset.facts, or use head=center.",
    ),
    "near": (
        "With a detection nearby",
        "have no detection nearby. The model may need more training or a lower score threshold;"
        " on another sensor's data, check the sensor fit or fine-tune.",
    ),
    "class": ("Of the right class", "were detected as another class. Check the classes' names."),
    "overlap": ("Whose footprint overlaps enough", "have a detection that overlaps too little."),
    "volume": ("Whose volume overlaps enough", "are found from above, but not closely in 3D."),
    "rank": ("That outscores the false boxes", "are found, but false boxes score higher."),
}
_METRIC_RULES = {
    "kitti": " KITTI ignores labels under 25 pixels high in the image, and needs 41 that it does"
    " not ignore. Try metric=lidar.",
    "waymo": " APH also needs the right heading: compare it with AP.",
    "nuscenes": " nuScenes ignores boxes beyond 30 to 50 m, by class.",
}
_ENOUGH_LABELS, _MOST_FRAMES, _MOST_SEARCHED = 300, 200, 5000


@dataclass(frozen=True)
class Losses:
    title: str
    table: Table  # the labels of each class that are left after each step
    causes: list[str]


def explain_low_scores(
    evaluation: Evaluation, scores: Scores, network: Network | None = None
) -> Losses | None:
    """Prints the account of the classes whose AP is near zero, if there are any. It follows a
    sample of the latest results; `network` is the one that made them."""
    metric, names = evaluation.metric, evaluation.reader.split.task.class_names
    overall = scores.get(metric.headline, metric.perfect) / metric.perfect
    by_class = (metric.class_score(scores, name) for name in names)
    low = [n for n, s in enumerate(by_class) if (overall if s is None else s) < NEAR_ZERO]
    if not (low and evaluation.scored):
        return None
    try:
        losses = _account(evaluation, low, network, overall < NEAR_ZERO)
    except (InputError, NotImplementedError, OSError):  # scoring needs less than this does
        return None
    if losses is not None:
        show_table(losses.title, *losses.table)
        say("\n".join(losses.causes))
    return losses


def _account(
    evaluation: Evaluation, low: Sequence[int], network: Network | None, all_low: bool
) -> Losses | None:
    view, task = FrameView.of(evaluation.reader, network is not None), evaluation.reader.split.task
    indices, benchmark = list(_sample(evaluation, low)), evaluation.metric.benchmark
    if not indices:
        cause = "No frame has a label of these classes. Check dataset.classes and the split."
        table = ["Labels", *(task.class_names[n] for n in low)], [["In all", *"0" * len(low)]]
        return Losses("AP is near zero", table, [cause]) if all_low else None
    frames = ((view.points(index), *evaluation.boxes(index)) for index in indices)
    funnel = Funnel.of(frames, task, network, by_volume=benchmark in ("kitti", "waymo"))
    header, causes = ["Labels"], []
    rows = [["In all"], *([_STEPS[step][0]] for step in funnel.passed)]
    for label in np.intersect1d(low, funnel.labels):
        own = funnel.labels == label
        left = [own.sum(), *(passed[own].sum() for passed in funnel.passed.values())]
        header.append(task.class_names[label])
        causes.append(f"{header[-1]}: {_cause(funnel, own, benchmark)}")
        for row, count in zip(rows, left, strict=True):
            row.append(Shaded(f"{count:,}", count / left[0], "plain"))
    title = f"AP is near zero. The labels that are left after each step, in {funnel.frames} frames"
    return Losses(title, (header, rows), causes)


def _cause(funnel: Funnel, own: np.ndarray, benchmark: str) -> str:
    """The step that loses most of the labels in the (M,) mask."""
    lost, left = {}, own
    for step, passed in funnel.passed.items():
        lost[step], left = left & ~passed, left & passed
    if left.sum() > own.sum() / 4:
        return (
            f"{left.sum()} of {own.sum()} labels are found well, so the metric's own rules lose"
            f" them.{_METRIC_RULES.get(benchmark, '')}"
        )
    step = max(lost, key=lambda step: lost[step].sum())
    cause = f"{lost[step].sum()} of {own.sum()} labels {_STEPS[step][1]}"
    return cause + _misfit(funnel.misfits[lost[step]]) * (step in ("overlap", "volume"))


def _sample(evaluation: Evaluation, low: Sequence[int]) -> Iterator[int]:
    """Frames from all over the split, until each of the classes has enough labels."""
    wanted, frames = dict.fromkeys(low, _ENOUGH_LABELS), 0
    order = np.random.default_rng(0).permutation(sorted(evaluation.scored))
    for index in order[:_MOST_SEARCHED].tolist():
        labels = evaluation.reader.objects(index).labels.tolist()
        if any(wanted.get(label, 0) > 0 for label in labels):
            yield index
            wanted = {label: count - labels.count(label) for label, count in wanted.items()}
            frames += 1
        if frames == _MOST_FRAMES or max(wanted.values()) <= 0:
            return


def _misfit(misfits: np.ndarray) -> str:
    across, up, length, width, height, turn = np.median(misfits, 0)
    return (
        f" Typically it is {across:.2f} m to the side, {abs(up):.2f} m too"
        f" {'high' if up > 0 else 'low'} and turned by {np.degrees(turn):.0f} degrees, with"
        f" {length:.2f}, {width:.2f} and {height:.2f} times the length, width and height."
    )
