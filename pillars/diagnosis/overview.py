"""An inspection, in the terminal and as a page."""

from collections.abc import Sequence

import numpy as np

from pillars.console import say, show_table
from pillars.diagnosis import tables
from pillars.diagnosis.caps import CapLoss
from pillars.diagnosis.census import UNKNOWN
from pillars.diagnosis.frames import FrameView
from pillars.diagnosis.inspection import Inspection
from pillars.diagnosis.reach import Bands
from pillars.palette import class_colours
from pillars.viz.canvas import GREEN, RED
from pillars.viz.charts import histogram
from pillars.viz.layers import Layer
from pillars.viz.page import Html, Page, columns, figure, notice, table, tag
from pillars.viz.recording import Recording

_PRINTED, _LISTED = 20, 200  # bad files and lines, in the terminal and on the page
_DOUBTS = 50  # of each kind
_CLASSES = (
    "Sizes (length, width, height) and points per box are medians. Cut points lie above or below"
    " the range."
)
_ANCHORS = (
    "The median overlap of a box with its best anchor. A box below the upper threshold is learned"
    " by its best anchor alone, if at all."
)


def print_overview(inspection: Inspection, caps: Sequence[CapLoss]) -> None:
    show_table("Splits, with the median points per frame", *tables.split_table(inspection))
    show_table(f"Classes. {_CLASSES}", *tables.class_table(inspection))
    if inspection.anchor_ious is not None:
        show_table("Anchor coverage", *tables.anchor_table(inspection))
    if own := [loss for loss in caps if loss.pillar_size == inspection.task.grid.pillar_size]:
        show_table("The points that caps would discard on this grid", *tables.cap_totals(own))
    for level, text in inspection.findings():
        say(f"{level}: {text}")
        for problem in inspection.problems[:_PRINTED] * (level == "Error"):
            say(f"  {problem}")


def overview_page(inspection: Inspection, source: str, recording: Recording | None) -> Page:
    """All but the augmented frames and the caps."""
    splits, task = inspection.splits, inspection.task
    counts = {
        "Frames": sum(split.frames for split in splits),
        "Boxes": len(inspection.boxes),
        "Classes": len(task.classes),
        "Bad files and lines": len(inspection.problems),
    }
    page = Page("Dataset", source, {name: f"{count:,}" for name, count in counts.items()})
    blocks = [notice(*finding) for finding in inspection.findings()]
    if inspection.problems:
        header = f"Bad files and lines: the first {_LISTED} at most. problems.txt has them all."
        blocks.append(table([header], ([problem] for problem in inspection.problems[:_LISTED])))
    page.section("Findings", "", *blocks, *_convention(inspection, recording))
    edges = task.grid.range
    extents = ", ".join(f"{a} {edges[n]:g} to {edges[n + 3]:g} m" for n, a in enumerate("xyz"))
    page.section(
        "Frames",
        f"The range is {extents}, in {task.grid.pillar_size:g} m pillars. Points per frame are"
        " medians, and the fields' values are from a sample, before any scaling.",
        table(*tables.split_table(inspection)),
        table(*tables.field_table(inspection)),
    )
    page.section("Classes", _CLASSES, table(*tables.class_table(inspection)), *_shapes(inspection))
    if (doubts := tables.doubt_table(inspection, _DOUBTS))[1]:
        introduction = f"The first {_DOUBTS} of each kind."
        page.section("Boxes to check", introduction, table(*doubts, words=(0, 1, 2), scroll=True))
    if inspection.anchor_ious is not None:
        page.section("Anchors", _ANCHORS, table(*tables.anchor_table(inspection)))
    return page


def add_caps(page: Page, inspection: Inspection, losses: Sequence[CapLoss], setup: str) -> None:
    by_points, by_pillars = tables.cap_ranges(losses, Bands(inspection.task.grid).names)
    page.section(
        "Caps",
        f"The share of the points in range that caps would discard, {setup}. Training has no caps"
        " unless encoder.max_points or encoder.max_pillars is set; runtimes with fixed shapes do.",
        tag("h3", "Lost to the cap on a pillar's points"),
        tag(
            "p", "The bias is how much higher a full pillar's kept points lie than all its points."
        ),
        table(*by_points),
        tag("h3", "Lost to the cap on a frame's pillars"),
        table(*by_pillars),
    )


def _convention(inspection: Inspection, recording: Recording | None) -> list[Html]:
    """Both readings of the frame with the most boxes."""
    if inspection.verdict is None:
        return []
    reader, index = max(inspection.sample, key=lambda frame: len(frame[0].objects(frame[1])))
    view, boxes = FrameView(reader, True, recording), reader.objects(index).boxes
    readings = {
        "The boxes as they are read": Layer("as read", boxes, RED),
        "In the other convention": Layer("converted", inspection.verdict.apply(boxes), GREEN),
    }
    return [columns((view.figure(index, text, [v]) for text, v in readings.items()), wide=True)]


def _shapes(inspection: Inspection) -> list[Html]:
    figures = []
    for label, name in enumerate(inspection.task.class_names):
        own, colour = inspection.of_class(label), class_colours(inspection.task.class_names)[label]
        if not len(own):
            continue
        sizes = zip(own.boxes[:, 3:6].T, ("length", "width", "height"), strict=True)
        charts = [histogram(values, f"{side} (m)", colour) for values, side in sizes]
        if np.any(known := own.points != UNKNOWN):
            charts.append(histogram(own.points[known], "points per box", colour, logarithmic=True))
        figures.append(figure(name, tag("div", *charts, class_="strip")))
    return figures
