"""An inspection's tables, for the terminal and the page alike."""

from collections.abc import Sequence

import numpy as np

from pillars.diagnosis.caps import CapLoss
from pillars.diagnosis.census import UNKNOWN
from pillars.diagnosis.inspection import Inspection, sides
from pillars.metrics.base import Table
from pillars.sensor.profile import evenly
from pillars.viz.page import Shaded, percent

_FIELD_FRAMES = 16


def split_table(inspection: Inspection) -> Table:
    rows = []
    for split in inspection.splits:
        points, inside = np.reshape(split.sizes, (-1, 2)).T
        bare = len(np.setdiff1d(split.sound, split.boxes.frames))
        counts = split.frames, split.frames - len(split.sound), bare, len(split.boxes)
        share = percent(inside.sum() / points.sum() if points.any() else np.nan)
        rows.append([split.name, *(f"{n:,}" for n in counts), _median(points, ",.0f"), share])
    return ["Split", "Frames", "Bad", "With no box", "Boxes", "Points", "In range"], rows


def field_table(inspection: Inspection) -> Table:
    """Percentiles of each field, before any scaling, in a sample of the points."""
    clouds = (reader.points(index) for reader, index in evenly(inspection.sound, _FIELD_FRAMES))
    points = [cloud[:: len(cloud) // 10_000 + 1].copy() for cloud in clouds if len(cloud)]
    header = ["Field", "Least", "1%", "Median", "99%", "Most"]
    if not points:
        return header, []
    values = np.percentile(np.concatenate(points), [0, 1, 50, 99, 100], 0).T
    rows = zip(inspection.task.points.fields, values, strict=True)
    return header, [[name, *(f"{value:,.2f}" for value in row)] for name, row in rows]


def class_table(inspection: Inspection) -> Table:
    rows = []
    for label, name in enumerate(inspection.task.class_names):
        own = inspection.of_class(label)
        held = own.points[own.points != UNKNOWN]
        counts = (f"{(split.boxes.labels == label).sum():,}" for split in inspection.splits)
        size = sides(np.median(own.boxes[:, 3:6], 0)) if len(own) else "-"
        faults = (_share(mask, "bad") for mask in (held == 0, ~own.in_range))
        rows.append([name, *counts, size, _median(held, ",.0f"), *faults, _lost(own.share_cut())])
    splits = (split.name for split in inspection.splits)
    return ["Class", *splits, "Size (m)", "Points", "Empty", "Out of range", "Points cut"], rows


def anchor_table(inspection: Inspection) -> Table:
    rows = []
    for label, kind in enumerate(inspection.task.classes):
        ious, (upper, lower) = inspection.coverage(label), kind.match
        shares = _share(ious >= upper, "good"), _share(ious < lower, "bad")
        rows.append(
            [kind.name, sides(kind.size), f"{upper:g}, {lower:g}", _median(ious, ".2f"), *shares]
        )
    return ["Class", "Anchor (m)", "Thresholds", "Best IoU", "Matched", "Below both"], rows


def doubt_table(inspection: Inspection, most: int) -> Table:
    """The first `most` boxes of each kind."""
    boxes, rows = inspection.boxes, []
    ends = np.cumsum([len(split.boxes) for split in inspection.splits])
    for fault, mask in inspection.doubts().items():
        for row in np.flatnonzero(mask)[:most]:
            reader = inspection.splits[ends.searchsorted(row, "right")].reader
            box = boxes.boxes[row]
            name = inspection.task.class_names[boxes.labels[row]]
            centre = ", ".join(f"{value:.1f}" for value in box[:3])
            rows.append([fault, reader.ids[boxes.frames[row]], name, centre, sides(box[3:6])])
    return ["Boxes that", "Frame", "Class", "Centre (m)", "Size (m)"], rows


def cap_totals(losses: Sequence[CapLoss]) -> Table:
    rows = [
        [*_cap_setting(loss), f"{loss.pillars:,.0f}", str(loss.over)]
        + [_lost(shares[-1]) for shares in (loss.to_point_cap, loss.to_pillar_cap)]
        for loss in losses
    ]
    header = ["Order", "Pillar (m)", "Cap", "Pillars", "Scans over", "Point cap", "Pillar cap"]
    return header, rows


def cap_ranges(losses: Sequence[CapLoss], bands: Sequence[str]) -> tuple[Table, Table]:
    """For the point cap, and for the pillar cap."""
    by_points, by_pillars = [], []
    for loss in losses:
        bias = "-" if np.isnan(loss.height_bias) else f"{100 * loss.height_bias:+.1f}"
        by_points.append([*_cap_setting(loss)[:2], *map(_lost, loss.to_point_cap), bias])
        counts = f"{loss.pillars:,.0f}", str(loss.over)
        by_pillars.append([*_cap_setting(loss), *counts, *map(_lost, loss.to_pillar_cap)])
    return (
        (["Order", "Pillar (m)", *bands, "All", "Height bias (cm)"], by_points),
        (["Order", "Pillar (m)", "Cap", "Pillars", "Scans over", *bands, "All"], by_pillars),
    )


def _cap_setting(loss: CapLoss) -> list[str]:
    return [loss.order, f"{loss.pillar_size:.3g}", f"{loss.max_pillars:,}"]


def _lost(share: float) -> str:
    return "-" if np.isnan(share) else Shaded(f"{share:.1%}", share**0.5, "bad")


def _share(mask: np.ndarray, colour: str) -> str:
    return percent(mask.mean() if len(mask) else np.nan, colour, digits=1)


def _median(values: np.ndarray, form: str) -> str:
    return format(np.median(values), form) if len(values) else "-"
