"""Where a detector's time goes."""

import statistics
import time
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import pairwise

import torch

from pillars.inference.detector import Detector
from pillars.inference.inputs import Cloud

TOTAL = "Points to boxes"
STAGES = ("Pillars and encoder", "Backbone and class scores", "Boxes and NMS")


def median_seconds(
    detector: Detector, clouds: Iterable[Cloud], repeats: int = 1
) -> dict[str, float]:
    """By stage, where the detector makes one uncompiled pass, and in total. Each cloud is timed
    `repeats` times after one call that may compile, and counts with its median."""
    marks: list[float] = []

    def mark(*_: object) -> None:
        if detector.device.type == "cuda":
            torch.cuda.synchronize(detector.device)
        marks.append(time.perf_counter())

    def spans(cloud: Cloud) -> list[float]:
        marks.clear()
        mark()
        detector(cloud)
        mark()
        stages = [end - start for start, end in pairwise(marks)]
        return [*(stages if len(stages) == len(STAGES) else []), marks[-1] - marks[0]]

    with ExitStack() as hooks:
        for stage in () if detector.compiled else (detector.network.encoder, detector.network.head):
            hooks.enter_context(stage.register_forward_hook(mark))
        rows = [_medians([spans(cloud) for _ in range(1 + repeats)][1:]) for cloud in clouds]
    *stages, total = _medians(rows)
    return {**dict(zip(STAGES, stages, strict=False)), TOTAL: total}


def _medians(rows: list[list[float]]) -> list[float]:
    return [statistics.median(column) for column in zip(*rows, strict=True)]
