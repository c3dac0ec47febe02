"""A cloud and its boxes, from above."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pillars.geometry import footprint_corners
from pillars.grid import Grid
from pillars.structures import Detections

_PIXELS = 800  # along the grid's longer side
_LABEL_COLOUR = "black"
_MOST_SCORES = 60  # written out; more could not be read


def birds_eye(
    points: np.ndarray,
    found: Detections,
    grid: Grid,
    title: str,
    labelled: np.ndarray | None = None,
) -> Figure:
    """(N, 2+) points, detections, and (M, 7) labelled boxes. A stroke marks each box's front."""
    x_min, y_min, _, x_max, y_max, _ = grid.range
    scale = _PIXELS / max(x_max - x_min, y_max - y_min)
    width, height = (max(round(scale * extent), 1) for extent in (x_max - x_min, y_max - y_min))
    figure = Figure(figsize=(max(width, 500) / 100 + 1, height / 100 + 1.2), layout="constrained")
    axes = figure.add_subplot(xlabel="x (m)", ylabel="y (m)")
    axes.set_title(title, parse_math=False)
    bounds = [(y_min, y_max), (x_min, x_max)]
    density = np.histogram2d(points[:, 1], points[:, 0], (height, width), bounds)[0]
    extent = (x_min, x_max, y_min, y_max)
    axes.imshow(np.sqrt(density), "Greys", vmin=0, vmax=2.2, origin="lower", extent=extent)

    legend = []
    if labelled is not None and len(labelled):
        _outline(axes, labelled, _LABEL_COLOUR, np.ones(len(labelled)), 0.7)
        legend.append(Line2D([], [], color=_LABEL_COLOUR, linewidth=0.7, label="label"))
    for label in np.unique(found.labels):
        own, colour = found.take(found.labels == label), f"C{label % 10}"
        _outline(axes, own.boxes, colour, (0.15 + 1.5 * own.scores).clip(0, 1), 1.4)
        legend.append(Line2D([], [], color=colour, label=found.class_names[label]))
    best = found.take(found.scores >= 0.3).take(slice(_MOST_SCORES))
    for box, score, label in zip(best.boxes, best.scores, best.labels, strict=True):
        above = box[1] + box[3:5].max() / 2 + 0.2
        axes.text(
            box[0], above, f"{score:.2f}", color=f"C{label % 10}", size=7, ha="center", clip_on=True
        )
    axes.set(xlim=extent[:2], ylim=extent[2:])
    if legend:
        key = figure.legend(handles=legend, loc="outside lower center", ncols=6, frameon=False)
        for text in key.get_texts():
            text.set_parse_math(False)
    return figure


def _outline(axes: Axes, boxes: np.ndarray, colour: str, opacity: np.ndarray, width: float) -> None:
    corners = footprint_corners(boxes)
    front = (corners[:, :1] + corners[:, 3:]) / 2
    paths = np.concatenate([boxes[:, None, :2], front, corners, front], 1)
    lines = LineCollection(list(paths), colors=colour, linewidths=width)
    lines.set_alpha(opacity.tolist())
    axes.add_collection(lines)
