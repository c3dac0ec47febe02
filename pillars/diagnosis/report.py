"""The page that `pillars evaluate` writes."""

from pathlib import Path

import numpy as np

from pillars.console import say
from pillars.diagnosis.frames import FrameView
from pillars.diagnosis.losses import Losses
from pillars.diagnosis.outcomes import Outcomes
from pillars.errors import InputError
from pillars.metrics.evaluation import Evaluation, score_table
from pillars.metrics.matching import NONE, least_ious, match
from pillars.palette import class_colours
from pillars.structures import OTHER
from pillars.viz.canvas import AMBER, GREEN, GREY, RED, WHITE
from pillars.viz.charts import precision_recall
from pillars.viz.layers import Layer
from pillars.viz.page import Html, Page, Shaded, columns, figure, notice, percent, table


def write_report(
    path: Path,
    source: str,
    evaluation: Evaluation,
    losses: Losses | None,
    view: FrameView,
    worst_frames: int,
) -> None:
    """`source` names the checkpoint or the results. The scores stand even if this fails."""
    indices, scores, metric = sorted(evaluation.scored), evaluation.scores, evaluation.metric
    try:
        outcomes = Outcomes(map(evaluation.boxes, indices), evaluation.reader.split.task)
    except NotImplementedError:
        return say("There is no report, since this benchmark has no `detections` method.")
    except (InputError, OSError) as error:
        return say(f"There is no report, since it needs more than the scores do: {error}")
    facts = {metric.headline: f"{scores[metric.headline]:.4g}"} if metric.headline in scores else {}
    facts["Frames"] = f"{len(indices):,}"
    facts["Labels"] = f"{(outcomes.labels != OTHER).sum():,}"
    facts["Detections"] = f"{len(outcomes.scores):,}"
    page = Page("Evaluation", source, facts)
    title, rows = score_table(metric, scores)
    page.section("Scores", f"{title}.", table(*rows), *(notice("Note", n) for n in metric.notes))
    if losses is not None:
        causes = (notice("Warning", cause) for cause in losses.causes)
        page.section("Lost objects", f"{losses.title}.", *causes, table(*losses.table))
    _add_curves(page, outcomes, metric.benchmark)
    _add_ranges(page, outcomes)
    _add_confusion(page, outcomes)
    missed, false = outcomes.errors(len(indices))
    worst = np.argsort(-(missed + false), kind="stable")[:worst_frames]
    figures = [
        _frame(indices[n], f"{missed[n]} missed, {false[n]} false", evaluation, outcomes, view)
        for n in worst
        if missed[n] + false[n]
    ]
    if figures:
        introduction = (
            "With the most mistakes at the suggested thresholds. Click one to enlarge it."
        )
        page.section("Worst frames", introduction, columns(figures, wide=True))
    page.write(path)
    return say(f"The report is {path}")


def _add_curves(page: Page, outcomes: Outcomes, benchmark: str) -> None:
    rows, figures, classes = [], [], outcomes.task.classes
    colours = class_colours(outcomes.task.class_names)
    for label, (curve, iou) in enumerate(zip(outcomes.curves, least_ious(classes), strict=True)):
        name, found = classes[label].name, curve.threshold is not None
        threshold = f"{curve.threshold:.2f}" if found else "-"
        shares = map(percent, (curve.precision, curve.recall))
        rows.append([name, f"{curve.labels:,}", f"{iou:g}", _ap(curve.ap), threshold, *shares])
        if curve.labels:
            mark = (curve.recall, curve.precision) if found else None
            chart = precision_recall(curve.recalls, curve.precisions, mark, colours[label])
            figures.append(figure(name, chart))
    introduction = "The suggested threshold, marked on each curve, is the score with the best F1."
    if benchmark != "lidar":
        introduction += (
            " From here on, boxes match by their footprints, as in metric=lidar. Every label and"
            " detection counts, even those that the benchmark ignores, so AP differs from its own."
        )
    header = ["Class", "Labels", "Least IoU", "AP", "Suggested threshold", "Precision", "Recall"]
    page.section("Precision and recall", introduction, table(header, rows), columns(figures))


def _add_ranges(page: Page, outcomes: Outcomes) -> None:
    rows = [
        [name, *(_ap(ap, f" ({total:,})") for total, ap in outcomes.by_range(label))]
        for label, name in enumerate(outcomes.task.class_names)
    ]
    introduction = "AP by distance from the sensor, with the number of labels in brackets."
    page.section("By range", introduction, table(["Class", *outcomes.bands.names], rows))


def _add_confusion(page: Page, outcomes: Outcomes) -> None:
    names, matrix = outcomes.task.class_names, outcomes.confusion()
    count = len(names)
    matrix[count, count] = 0  # objects of other classes are not meant to be found
    shares = matrix / matrix.sum(1, keepdims=True).clip(1)
    shares[count:] = matrix[count:] / matrix.sum(0).clip(1)
    rows = [
        [name]
        + [
            Shaded(f"{n:,}", shares[row, column], "good" if row == column else "bad") if n else "-"
            for column, n in enumerate(matrix[row])
        ]
        for row, name in enumerate([*names, "Another class", "No label"])
    ]
    introduction = "Labels by row and detections by column, at the suggested thresholds."
    page.section("Confusion", introduction, table(["Label", *names, "Missed"], rows))


def _frame(
    index: int, caption: str, evaluation: Evaluation, outcomes: Outcomes, view: FrameView
) -> Html:
    truth, found = evaluation.boxes(index)
    found = found.take(found.scores.astype(float) >= outcomes.thresholds[found.labels])
    taken = match(truth, found, least_ious(outcomes.task.classes))[0]
    hit, matched = taken != NONE, np.isin(np.arange(len(truth)), taken)
    layers = [
        Layer("another class", truth.boxes[truth.labels == OTHER], GREY, width=1.0),
        Layer("label", truth.boxes[matched], WHITE, width=1.0),
        Layer("found", found.boxes[hit], GREEN),
        Layer("missed", truth.boxes[~matched & (truth.labels != OTHER)], AMBER, width=2.2),
        Layer("false", found.boxes[~hit], RED, found.scores[~hit], width=2.2),
    ]
    return view.figure(index, caption, layers)


def _ap(value: float, suffix: str = "") -> str:
    return "-" if np.isnan(value) else Shaded(f"{value:.3f}{suffix}", value)
