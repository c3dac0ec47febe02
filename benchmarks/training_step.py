"""A batch-2 KITTI training step, beside mmdetection3d on the same augmented batches.

Pillars is timed inside `pillars train`, loading and augmentation included. mmdetection3d is timed
on batches that are already in memory. Each runs in a process of its own.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import pytorch_lightning as pl
import torch

from benchmarks.peers import MMDET3D_WEIGHTS, ask, plain_frames
from benchmarks.peers.serve import peak_gigabytes
from benchmarks.real import KITTI
from pillars import load_settings
from pillars.sparse.matrix import has_bf16

STEPS, WARM_UP = 13, 3
SETTINGS = [*KITTI, "batch_size=2", f"trainer.max_steps={STEPS}", "trainer.accelerator=cpu"]


class Stopwatch(pl.Callback):
    """In the last `profiled` steps, it adds up the seconds of a GPU's kernels."""

    def __init__(self, profiled=0):
        self.profiled, self.profile = profiled, None

    def on_train_start(self, trainer, module):
        self.marks = [time.perf_counter()]

    def on_train_batch_end(self, trainer, *_):
        self.marks.append(time.perf_counter())
        if self.profiled and trainer.global_step == trainer.max_steps - self.profiled:
            self.profile = torch.profiler.profile()
            self.profile.start()

    def on_train_end(self, trainer, module):
        seconds = [end - start for start, end in pairwise(self.marks)]
        figures = {"seconds": seconds, "gigabytes": peak_gigabytes()}
        if self.profile is not None:
            self.profile.stop()
            kernels = (
                e
                for e in self.profile.events()
                if e.device_type.name == "CUDA" and not e.is_user_annotation
            )
            figures["kernels"] = sum(e.device_time_total for e in kernels) / 1e6 / self.profiled
        Path(trainer.default_root_dir, "timing.json").write_text(json.dumps(figures))


def time_pillars(*settings, **environment):
    with tempfile.TemporaryDirectory() as folder:
        watch = "+callbacks.watch._target_=benchmarks.training_step.Stopwatch"
        settings = [watch, *settings, "trainer.limit_val_batches=0", f"output={folder}"]
        subprocess.run(
            [sys.executable, "-m", "pillars", "train", *settings],
            check=True,
            env=os.environ | environment,
            stdout=subprocess.DEVNULL,
        )
        return json.loads(Path(folder, "timing.json").read_text())


def time_mmdet3d():
    settings = load_settings(*SETTINGS)
    task, data = settings.task(), settings.build_datamodule()
    batches = [data.training_batches[draws] for draws in list(data.sampler)[:STEPS]]
    batches = [plain_frames(batch.keep_boxes(task.grid.covers(batch.boxes))) for batch in batches]
    for frame in (frame for batch in batches for frame in batch):
        frame["labels"] = (frame["labels"] + 2) % 3  # its classes are Pedestrian, Cyclist, Car
    return ask("mmdet3d", "train", weights=str(MMDET3D_WEIGHTS), batches=batches)


if __name__ == "__main__":
    runs = {"mmdetection3d, fp32": time_mmdet3d()}
    runs["Pillars, fp32"] = time_pillars(*SETTINGS, "trainer.precision=32")
    lean = {"MALLOC_MMAP_THRESHOLD_": "4000000", "THP_MEM_ALLOC_ENABLE": "1"}
    runs["Pillars, fp32, lean"] = time_pillars(*SETTINGS, "trainer.precision=32", **lean)
    if has_bf16():
        runs["Pillars, bf16"] = time_pillars(*SETTINGS, "trainer.precision=bf16-mixed")
    medians = {name: statistics.median(run["seconds"][WARM_UP:]) for name, run in runs.items()}
    peer = next(iter(runs))
    for name, run in runs.items():
        print(
            f"{name:20} {medians[name]:6.3f} s ({medians[peer] / medians[name]:.2f}x)"
            f" {run['gigabytes']:5.2f} GB ({run['gigabytes'] / runs[peer]['gigabytes']:.0%})"
        )
