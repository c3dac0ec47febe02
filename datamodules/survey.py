"""One pass over a split's labels before training, to check, count and fingerprint them."""

import hashlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch

from pillars.console import track
from pillars.diagnosis.removal import (
    removal_summary,
    require_points,
    sideways_classes,
    unused_boxes,
)
from pillars.errors import InputError
from pillars.reader import Reader
from pillars.structures import OTHER, Objects

from .cache import cached, digest, save_arrays, stamp

_SAMPLED_FRAMES = 200


@dataclass(frozen=True, eq=False)
class Survey:
    key: str  # of everything that the frames depend on; names the caches made from them
    fingerprint: str  # of ids, labels and file sizes; the same for a copy of the data
    counts: np.ndarray  # (frames, classes) boxes over the grid
    removed: str  # how many boxes each step removed
    warnings: list[str]

    @classmethod
    def of(cls, reader: Reader) -> Self:
        split = reader.split
        frames = [type(reader), split.settings, list(reader.ids), stamp(reader.files())]
        key = digest(frames, split.training, split.task.class_names, vars(split.task.points))
        folder = split.cache / "surveys" / digest(key, split.task.grid.range)
        arrays = cached(folder, lambda partial: _build(reader, partial))
        fingerprint, removed, *warnings = arrays["texts"].tolist()
        return cls(key, fingerprint, np.array(arrays["counts"]), removed, warnings)

    def require_boxes(self, reader: Reader) -> None:
        """A split that is scored may have had none to begin with."""
        if not self.counts.any() and (reader.split.training or self.removed):
            raise InputError(
                f"None of the {len(reader)} frames of the split {reader.split.name} has a box of"
                f" {', '.join(reader.split.task.class_names)} left:"
                f" {self.removed or 'their labels are empty'}."
            )


def _build(reader: Reader, folder: Path) -> None:
    task = reader.split.task
    counts = np.zeros((len(reader), len(task.classes)), np.int32)
    removed, sample = Counter[str](), [Objects.of()]
    sizes = [Path(file).stat().st_size for file in reader.files()]
    content = hashlib.sha256(repr([list(reader.ids), sizes]).encode())
    for index in track(range(len(reader)), "Checking labels", len(reader)):
        objects = reader.objects(index) if reader.labelled else Objects.of()
        reader.ground(index)
        wanted = objects.take(objects.labels != OTHER)
        if not (np.isfinite(wanted.boxes).all() and (wanted.boxes[:, 3:6] > 0).all()):
            raise InputError(f"Frame {reader.ids[index]} has a box with no size or no position.")
        inside = task.grid.covers(torch.from_numpy(wanted.boxes)).numpy()
        inside |= not reader.split.training  # the sensor fit may search further
        counts[index] = np.bincount(wanted.labels[inside], minlength=len(task.classes))
        removed += unused_boxes(reader, index, objects)
        removed["lie outside dataset.grid.range"] += int((~inside).sum())
        sample += [wanted] * (index % (len(reader) // _SAMPLED_FRAMES + 1) == 0)
        content.update(wanted.boxes.round(3).tobytes() + wanted.labels.tobytes())
    reader.check()
    require_points(reader)
    reader.check_labels()
    boxes = Objects.join(sample)
    warnings = sideways_classes(task, boxes.boxes, boxes.labels)
    texts = [content.hexdigest()[:16], removal_summary(removed), *warnings]
    save_arrays(folder, counts=counts, texts=np.array(texts))
