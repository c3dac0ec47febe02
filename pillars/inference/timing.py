"""Where a detector's time goes."""

import statistics
import time
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from itertools import pairwise

import torch

from pillars.inference.detector import Detector
from pillars.inference.inputs import Cloud
from pillars.sensor import SensorFit

TOTAL = "Points to boxes"
STAGES = ("Sensor fit", "Pillars and encoder", "Backbone and class scores", "Boxes and NMS")


def median_seconds(
    detector: Detector, clouds: Iterable[Cloud], repeats: int = 1, fit: SensorFit | None = None
) -> dict[str, float]:
    """By stage, unless the detector is compiled, and in total. Each cloud is timed `repeats` times
    after one call that may compile, and counts with its median."""
    marks: list[tuple[int, float]] = []  # the stage that has just ended, and when

    def mark(stage: int, *_: object) -> None:
        if detector.device.type == "cuda":
            torch.cuda.synchronize(detector.device)
        marks.append((stage, time.perf_counter()))

    def spans(cloud: Cloud) -> list[float]:
        marks.clear()
        mark(0)
        detector(cloud, fit)
        mark(3)
        totals = [0.0] * len(STAGES)
        for (before, start), (stage, end) in pairwise(marks):
            # Between two passes, most of the time goes to the earlier one's boxes.
            totals[3 if (before, stage) == (2, 0) else stage] += end - start
        return [*([] if detector.compiled else totals), marks[-1][1] - marks[0][1]]

    with ExitStack() as hooks:
        if not detector.compiled:
            encoder, head = detector.network.encoder, detector.network.head
            hooks.enter_context(encoder.register_forward_pre_hook(partial(mark, 0)))
            hooks.enter_context(encoder.register_forward_hook(partial(mark, 1)))
            hooks.enter_context(head.register_forward_hook(partial(mark, 2)))
        rows = [_medians([spans(cloud) for _ in range(1 + repeats)][1:]) for cloud in clouds]
    *stages, total = _medians(rows)
    return {**dict(zip(STAGES, stages, strict=False)), TOTAL: total}


def _medians(rows: list[list[float]]) -> list[float]:
    return [statistics.median(column) for column in zip(*rows, strict=True)]
