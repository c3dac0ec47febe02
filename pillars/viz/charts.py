"""Small charts as SVG."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from pillars.viz.page import Html, tag
from pillars.viz.views import round_step

_WIDTH, _LEFT, _RIGHT, _TOP, _BELOW = 280, 40, 266, 6, 38
_BINS = 36


def precision_recall(
    recall: np.ndarray, precision: np.ndarray, mark: tuple[float, float] | None, colour: str
) -> Html:
    """(K,) values from 0 to 1, and a recall and precision to mark."""
    bottom, ticks = 190, (0, 0.25, 0.5, 0.75, 1)
    y = _scale(0, 1, bottom, _TOP)
    x = _scale(0, 1, _LEFT, _RIGHT)
    parts = [tag("line", x1=_LEFT, x2=_RIGHT, y1=y(t), y2=y(t)) for t in ticks]
    parts += [_text(f"{t:g}", _LEFT - 6, y(t) + 4, "end") for t in ticks]
    if len(recall):
        line = " ".join(f"{x(r)},{y(p)}" for r, p in zip(recall, precision, strict=True))
        area = f"{x(recall[0])},{bottom} {line} {x(recall[-1])},{bottom}"
        parts.append(tag("polygon", points=area, fill=colour, opacity=0.12))
        parts.append(tag("polyline", points=line, stroke=colour))
    if mark is not None:
        parts.append(tag("circle", cx=x(mark[0]), cy=y(mark[1]), r=4, fill="white"))
    return _chart(parts, bottom, {x(t): f"{t:g}" for t in ticks}, "precision against recall")


def histogram(values: np.ndarray, unit: str, colour: str, logarithmic: bool = False) -> Html:
    """Of (N,) values, N above 0. The rarest hundredth at each end joins the outer bars."""
    scaled = np.log10(values + 1.0) if logarithmic else values.astype(float)
    low, high = np.quantile(scaled, [0.01, 0.99])
    margin = max(high - low, 0.1) / 10
    low, high = (0, high + margin) if logarithmic else (low - margin, high + margin)
    counts, edges = np.histogram(scaled.clip(low, high), _BINS, (low, high))
    bottom, x = 84, _scale(low, high, 14, _RIGHT)
    y, width = _scale(0, int(counts.max()), bottom, _TOP), (_RIGHT - 14) // _BINS - 1
    bars = [
        tag("rect", x=x(edge), y=y(n), width=width, height=f"{bottom - y(n):.1f}", fill=colour)
        for edge, n in zip(edges[:-1], counts.tolist(), strict=True)
        if n
    ]
    if logarithmic:
        ticks = {x(math.log10(t + 1)): f"{t:,}" for t in (0, *10 ** np.arange(1, int(high) + 1))}
    else:
        step = round_step((high - low) / 4)
        numbers = range(math.ceil(low / step), math.floor(high / step) + 1)
        ticks = {x(n * step): f"{n * step:g}" for n in numbers}
    return _chart([*bars, tag("line", x1=14, x2=_RIGHT, y1=bottom, y2=bottom)], bottom, ticks, unit)


def _scale(low: float, high: float, start: float, end: float) -> Callable[[float], float]:
    return lambda value: round(float(start + (value - low) / (high - low) * (end - start)), 1)


def _text(text: str, x: float, y: float, anchor: str = "middle") -> Html:
    return tag("text", text, x=x, y=y, text_anchor=anchor)


def _chart(parts: Iterable[Html], bottom: int, ticks: dict[float, str], axis: str) -> Html:
    labels = [_text(text, x, bottom + 15) for x, text in ticks.items()]
    labels.append(_text(axis, _WIDTH / 2, bottom + 30))
    box = f"0 0 {_WIDTH} {bottom + _BELOW}"
    return tag("svg", *parts, *labels, viewBox=box, role="img", aria_label=axis)
