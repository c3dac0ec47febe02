"""From a folder's training split to every setting that was left null."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from pillars.config.derivation import Derivation
from pillars.console import track
from pillars.errors import InputError
from pillars.geometry.ground import ground_under
from pillars.io.cloud import XYZI, Cloud
from pillars.io.points import columns_by_name, read_columns
from pillars.reader import missing_dataset
from pillars.sensor.profile import (
    evenly,
    ground_of,
    ground_shift,
    sample_of,
    scale_top,
)
from pillars.task import LAG

from .files import FolderFiles
from .recipe import derive_classes, derive_grid, derive_schedule
from .region import outline, polygon, within, without_strays

_CLOUDS = 32  # that are read; all the labels are
_MAX_CLASSES = 100


@dataclass(frozen=True)
class _Boxes:
    """Of some frames."""

    frames: list[str]
    names: np.ndarray  # (M,) in each class's most common spelling
    boxes: np.ndarray  # (M, 7)
    owners: np.ndarray  # (M,) index into `frames`

    @classmethod
    def of(cls, folder: FolderFiles, frames: list[str]) -> Self:
        names, boxes, owners, faults = [], [np.zeros((0, 7))], [], list(folder.layout.faults)
        for number, frame in enumerate(track(frames, "Reading labels", len(frames))):
            try:
                own_names, own_boxes = folder.labels(frame)
            except InputError as error:  # training refuses it later, and `inspect` lists it
                faults.append(str(error))
                continue
            names += own_names
            boxes.append(own_boxes)
            owners += [number] * len(own_names)
        if not names:
            causes = faults[:1] or [f"The {len(frames)} labelled frames have no box."]
            raise InputError(" ".join([*causes, *([] if faults else folder.layout.notes)]))
        spelling = {name.lower(): name for name, _ in reversed(Counter(names).most_common())}
        usual = np.array([spelling[name.lower()] for name in names])
        return cls(frames, usual, np.concatenate(boxes), np.array(owners))


def derive_settings(run: Derivation) -> None:
    folder = _open(run)
    training, scored = _frames(run, folder)
    labels = _Boxes.of(folder, list(dict.fromkeys([*training, *scored])))
    is_training = labels.owners < len(training)
    splits = [run.get("split") or run.get("dataset.val_split"), run.get("dataset.train_split")]
    run.notes += [*folder.notes(splits), *folder.placement.notes()]
    run.notes += folder.prelabel_notes(labels.frames)
    clouds = _sample(folder, training or scored, run.get("dataset.fields"))
    _derive_points(run, list(clouds.values()))
    ground, _ = ground_of([cloud.points for cloud in clouds.values()])

    counts = Counter(labels.names.tolist())
    if len(counts) > _MAX_CLASSES and run.get("dataset.classes") is None:
        raise InputError(
            f"The labels have {len(counts)} classes, such as {', '.join(list(counts)[:3])}, and the"
            f" limit is {_MAX_CLASSES}. Does that column hold ids? Or choose with dataset.classes=."
        )
    # Boxes of any class show where labelling was done.
    usual = np.zeros(len(labels.boxes), bool)
    for part in filter(np.any, (is_training, ~is_training)):
        usual[part] = without_strays(labels.boxes[part])
    if _only_scores(run):  # no grid has to reach a stray, so every label can count
        usual |= np.isin(labels.owners, np.flatnonzero(np.isin(labels.frames, scored)))
    region = outline(labels.boxes[usual])
    if (given := polygon(run.fill("dataset.region", region.tolist(), "the boxes"))) is not None:
        region = given
    if not (near := within(labels.boxes, region)).any():
        raise InputError("No box lies in dataset.region. Its corners are in metres.")
    if not near.all():
        run.notes.append(f"{(~near).sum()} boxes lie outside dataset.region, and are left out.")

    source = run.weights.blueprint.task if run.weights and run.fine_tuning else None
    shift = 0.0 if source is None else ground_shift(source, ground)
    if shift and (levels := run.get("head.anchors")):
        lifted = [[[round(z + shift, 3), *size] for z, *size in shapes] for shapes in levels]
        run.set("head.anchors", lifted, "the checkpoint, on this ground")
    names, boxes = labels.names, labels.boxes
    unseen = ~np.isin(names, names[is_training])
    if unseen.any() and not _only_scores(run):
        listed = ", ".join(dict.fromkeys(names[unseen].tolist()))
        run.notes.append(f"No training frame has a box of {listed}, which is scored all the same.")
    facts = is_training | unseen
    classes = derive_classes(run, names[facts], boxes[facts], region, source, shift)
    wanted = near & np.isin(names, list(classes))
    used = boxes[wanted if wanted.any() else near]
    derive_grid(run, classes, used, region, source, shift)
    grounded = _stand_on_the_ground(labels, clouds)
    run.fill("augmentation.paste.local_ground", grounded, "whether boxes stand on the ground")
    derive_schedule(run, len(training or scored), len(classes))


def _frames(run: Derivation, folder: FolderFiles) -> tuple[list[str], list[str]]:
    """The labelled frames that are trained on, and those that are scored."""
    train, val = run.get("dataset.train_split"), run.get("dataset.val_split")
    scored = run.get("split") or val
    # A folder may be there only to be scored.
    splits = map(folder.splits.frames, (train if scored == val else "all", scored))
    training, others = ([n for n in names if n in folder.layout.labels] for names in splits)
    return training or ([] if others else list(folder.layout.labels)), others


def _only_scores(run: Derivation) -> bool:
    return bool(run.get("checkpoint") or run.get("results"))


def _open(run: Derivation) -> FolderFiles:
    dataset = run.get("dataset")
    if not (root := Path(str(dataset["root"]))).is_dir():
        raise missing_dataset(root, "folder", "it is not a folder")
    if dataset["sweeps"] != 1 and not run.get("checkpoint"):
        raise InputError(
            "A folder has no poses, so dataset.sweeps must be 1. Clouds that are merged already can"
            f" bring each point's age: dataset.fields=[x,y,z,intensity,{LAG}]"
        )
    keys = ("clouds", "labels", "convention", "columns", "dtype", "adapt")
    folder = FolderFiles(root, *(dataset[key] for key in keys))
    if dataset["columns"] is None:
        files = folder.layout.clouds.values()
        if len(known := set(map(columns_by_name, files))) == 1 and all(known):
            run.set("dataset.columns", list(known.pop()), "the files' names")
        elif run.weights and not run.fine_tuning and any(f.suffix == ".bin" for f in files):
            stored = run.weights.blueprint.task.points
            run.set("dataset.columns", list(stored.columns), "the checkpoint")
            dtype = run.fill("dataset.dtype", stored.dtype, "the checkpoint")
            for file in evenly([file for file in files if file.suffix == ".bin"], 4):
                read_columns(file, None, dtype, assumed=stored.columns)  # it may refuse them
    dataset["columns"], dataset["dtype"] = dataset["columns"] or [], dataset["dtype"] or "float32"
    folder.columns, folder.dtype = dataset["columns"], dataset["dtype"]
    return folder


def _sample(
    folder: FolderFiles, frames: Sequence[str], fields: Sequence[str] | None
) -> dict[int, Cloud]:
    """Some of the clouds that can be read, by their place in `frames`."""
    clouds = {}
    for number in evenly(range(len(frames)), _CLOUDS):
        with suppress(InputError):
            clouds[number] = folder.cloud(frames[number], fields)
    return clouds or {0: folder.cloud(frames[0], fields)}


def _derive_points(run: Derivation, clouds: Sequence[Cloud]) -> None:
    def top(name: str) -> float | None:
        columns = (sample_of(c.points)[:, c.fields.index(name)] for c in clouds if name in c.fields)
        return scale_top(np.concatenate([np.zeros(0), *columns]))

    has_intensity = all("intensity" in cloud.fields for cloud in clouds) and top("intensity")
    fields = run.fill("dataset.fields", list(XYZI[: 4 if has_intensity else 3]), "the clouds")
    scaling = run.get("dataset")["scaling"] = dict(run.get("dataset.scaling") or {})
    for name in fields[3:]:
        if name not in scaling and name != LAG and (high := top(name)) not in (None, 1):
            run.set(f"dataset.scaling.{name}", float(f"{1 / high:.4g}"), f"a scale up to {high:g}")


def _stand_on_the_ground(labels: _Boxes, clouds: dict[int, Cloud]) -> bool:
    """Not so for drones, for boats on water that returns nothing, or with most radars."""
    gaps = [np.zeros(0)]
    for number, cloud in clouds.items():
        boxes = labels.boxes[labels.owners == number]
        bottoms = boxes[:, 2] - boxes[:, 5] / 2
        gaps.append(abs(ground_under(cloud.points, boxes) - bottoms) / boxes[:, 5])
    shares = np.nan_to_num(np.concatenate(gaps), nan=math.inf)
    return bool(len(shares) and np.median(shares) < 0.15)
