from copy import deepcopy
from pathlib import Path
from typing import Any

import pytorch_lightning as pl

from pillars.console import say
from pillars.errors import require_count
from pillars.inference import Detector
from pillars.inference.timing import TOTAL, median_seconds
from pillars.io.files import write_json
from pillars.sensor.profile import evenly


class Latency(pl.Callback):
    """Times a `Detector` from points to boxes once training ends, on validation frames and the
    first device. A sweep reads the median from latency.json."""

    def __init__(self, frames: int = 20) -> None:
        require_count("callbacks.latency.frames", frames, most=1000)
        self.frames = frames

    def on_fit_end(self, trainer: pl.Trainer, module: Any) -> None:
        if not trainer.is_global_zero:
            return
        reader, device = module.data.evaluation.reader, str(trainer.strategy.root_device)
        clouds = map(reader.points, evenly(range(len(reader)), self.frames))
        median = (
            1000
            * median_seconds(Detector(deepcopy(module.network), device, adapt=False), clouds)[TOTAL]
        )
        write_json(Path(trainer.default_root_dir, "latency.json"), {"ms": median, "device": device})
        say(f"Latency: {median:.1f} ms a frame on {device}, in fp32")
