"""Which step removed a split's points or boxes, and classes whose boxes stand sideways."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import torch

from pillars.errors import InputError, some_of
from pillars.geometry.conventions import is_sideways
from pillars.reader import Reader
from pillars.sensor.profile import evenly
from pillars.structures import OTHER, Objects, label_names
from pillars.task import VEHICLE_LENGTH, Task

_FIRST_FRAMES = 8
_VEHICLE_WIDTH = 1.3  # metres
_OTHER_CLASS = "class "


def require_points(reader: Reader) -> None:
    """Refuse a split in which no frame has a point left. In scoring, the sensor fit may yet bring
    points into the range."""
    grid, removed = reader.split.task.grid, Counter[str]()
    frames = range(len(reader))
    for index in dict.fromkeys([*evenly(frames, _FIRST_FRAMES), *frames]):
        points = torch.tensor(reader.points(index))
        if (grid.cells(points) >= 0).any() if reader.split.training else len(points):
            return
        beside = int((~grid.covers(points)).sum())
        removed.update(reader.dropped(index))
        removed["outside the x and y of dataset.grid.range"] += beside
        removed["outside the heights of dataset.grid.range"] += len(points) - beside
    steps = "; ".join(f"{count:,} are {step}" for step, count in (+removed).most_common())
    raise InputError(
        f"No cloud of the split {reader.split.name} has a point left: {steps or 'all are empty'}."
    )


def unused_boxes(reader: Reader, index: int, objects: Objects) -> Counter[str]:
    """A frame's boxes that are labelled OTHER, counted by what removed them."""
    if not (unused := objects.labels == OTHER).any():
        return Counter()
    if (written := reader.class_names(index)) is None:
        return Counter({"are of other classes or empty": int(unused.sum())})
    names = np.array(written, str)[unused]
    wanted = label_names(names, reader.split.task.class_names) != OTHER
    counts = Counter(f"{_OTHER_CLASS}{name}" for name in names[~wanted])
    return counts + Counter({reader.why_not_used(): int(wanted.sum())})


def removal_summary(counts: Counter[str]) -> str:
    """For the sum of some `unused_boxes`."""
    classes = {
        k.removeprefix(_OTHER_CLASS): n
        for k, n in counts.most_common()
        if k.startswith(_OTHER_CLASS)
    }
    steps = [f"{n:,} {step}" for step, n in (+counts).items() if not step.startswith(_OTHER_CLASS)]
    if classes:
        listed = some_of([f"{name} ({count:,})" for name, count in classes.items()], 20)
        steps.insert(0, f"{sum(classes.values()):,} are of other classes: {listed}")
    return "; ".join(steps)


def sideways_classes(task: Task, boxes: np.ndarray, labels: np.ndarray) -> Iterator[str]:
    """A warning for each class that is wider than long, unless its facts say that it should be."""
    for label, kind in enumerate(task.classes):
        if not (len(own := boxes[np.equal(labels, label)]) and is_sideways(own)):
            continue
        length, width = np.median(own[:, 3:5], 0)
        is_vehicle = width >= VEHICLE_LENGTH and length >= _VEHICLE_WIDTH  # and no barrier
        if kind.size[0] > kind.size[1] or is_vehicle:
            yield (
                f"{kind.name} is wider than long: {length:.2f} m along its heading, and"
                f" {width:.2f} m across. Its headings are probably a quarter turn off, with the two"
                " sizes swapped."
            )
