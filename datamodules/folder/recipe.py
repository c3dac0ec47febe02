"""The rules that turn a training split's boxes into classes, a grid and a schedule."""

import math
from collections import Counter
from typing import Any

import numpy as np

from pillars.config.derivation import Derivation
from pillars.distributed import chosen_devices
from pillars.errors import InputError, suggestion
from pillars.task import VEHICLE_LENGTH, Task

Facts = dict[str, dict[str, Any]]

_STRIDE = 16  # pillars; the coarsest of the built-in backbones
_FEWEST_CELLS, _MOST_CELLS = 128, 512  # along the side of a square of the grid's area
_PILLAR_SIZES = np.outer([0.001, 0.01, 0.1, 1], [1, 1.25, 1.6, 2, 2.5, 3.2, 4, 5, 6.4, 8]).ravel()
_MOST_PASTED, _PASTED_AREA = 30, 0.15
_PASTED_TURN = 0.6  # radians
_FULL_NETWORK_FRAMES = 2000
_SMALL_NETWORK = {"channels": [32, 64, 64], "layers": [3, 3, 3], "output_channels": 32}
_FULL_NETWORK = {"channels": [64, 128, 256], "layers": [4, 6, 6], "output_channels": 128}


def derive_classes(
    run: Derivation,
    names: np.ndarray,
    boxes: np.ndarray,
    region: np.ndarray,
    source: Task | None,
    shift: float,
) -> Facts:
    """A class of `source` keeps the anchors that its weights expect, `shift` metres higher."""
    counts = dict(Counter(names.tolist()).most_common())
    spelling = {name.lower(): name for name in counts}
    given = {str(name).lower(): facts for name, facts in (run.get("dataset.facts") or {}).items()}
    chosen = run.fill("dataset.classes", list(counts), "the labels, by falling count")
    chosen = [str(name) for name in (chosen if isinstance(chosen, list) else [chosen])]
    for name in (*chosen, *given):
        if name.lower() not in spelling and "size" not in given.get(name.lower(), ()):
            raise InputError(f"The labels have no {name}. {suggestion(name, counts)}")
    known = {kind.name.lower(): kind for kind in source.classes} if source else {}
    room = _PASTED_AREA * np.ptp(region, axis=0).prod() / max(len(chosen), 1)
    classes = run.get("dataset")["facts"] = {}
    for name in (spelling.get(name.lower(), name) for name in chosen):
        facts: dict[str, Any] = {}
        if len(own := boxes[names == name]):
            z, *size = (float(f"{value:.3g}") for value in np.median(own[:, 2:6], 0))
            match = [0.6, 0.45] if max(size[:2]) >= VEHICLE_LENGTH else [0.5, 0.35]
            paste = min(_MOST_PASTED, math.ceil(len(own) / 10), int(room / (size[0] * size[1])))
            facts, reason = {"size": size, "z": z, "match": match}, f"{len(own)} boxes"
            if kind := known.get(name.lower()):
                z, reason = round(kind.z + shift, 3), f"the checkpoint; {reason}"
                facts = {"size": list(kind.size), "z": z, "match": list(kind.match)}
                facts |= {"group": kind.group} if kind.group else {}
            facts = {**facts, "paste": paste}
            run.report(f"dataset.facts.{name}", facts | given.get(name.lower(), {}), reason)
        classes[name] = facts | given.get(name.lower(), {})
    return classes


def derive_grid(
    run: Derivation,
    classes: Facts,
    boxes: np.ndarray,
    region: np.ndarray,
    source: Task | None,
    shift: float,
) -> None:
    """Also the flips and turns, which should leave most objects over the grid."""
    low, high = region.min(0), region.max(0)
    if (given := run.get("dataset.grid.range")) is not None and np.shape(given) == (6,):
        low, high = np.reshape(given, (2, 3))[:, :2].astype(float)
    mirrored = np.minimum(-low, high) > 0.6 * np.maximum(-low, high)
    axes = ["xy"[axis] for axis in np.flatnonzero(mirrored)]
    axes = run.fill("augmentation.flip.axes", axes, "the range")
    run.fill("augmentation.paste.vary.flip", list(axes), "the scene's flips")
    reach = np.maximum(-low, high)
    middle = np.where(mirrored, 0, (low + high) / 2)
    extent = np.where(mirrored & (given is None), 2 * reach, high - low)
    turn = min(math.pi / 4, extent.min() / 4 / max(np.hypot(*middle), 1e-9))
    if mirrored.all() and extent.min() > 0.8 * extent.max():
        turn = math.pi  # a scene's objects mostly face one or two ways, and the next scene's others
    turn = run.fill("augmentation.rotate.limit", round(float(turn), 2), "the range")
    run.fill("augmentation.paste.vary.turn", min(turn, _PASTED_TURN), "the scene's turns")

    side = math.sqrt(abs(extent.prod())) or 1
    narrowest = min(min(facts["size"][:2]) for facts in classes.values())
    ideal = np.clip(
        min(narrowest / 3, narrowest**0.5 / 4), side / _MOST_CELLS, side / _FEWEST_CELLS
    )
    sizes = sorted(_PILLAR_SIZES.round(5).tolist(), key=lambda size: abs(math.log(size / ideal)))
    if given is not None:  # one that divides it, if any is near
        sizes[:4] = sorted(sizes[:4], key=lambda size: not _divides(size * _STRIDE, extent))
    size, reason = sizes[0], "the narrowest class, and the area"
    if source is not None:
        size, reason = source.grid.pillar_size, "the checkpoint"
    size = run.fill("dataset.grid.pillar_size", size, reason)
    if not (isinstance(size, int | float) and size > 0):
        raise InputError(f"dataset.grid.pillar_size={size} must be a positive number of metres.")

    half = np.ceil(extent / (size * _STRIDE)) * size * _STRIDE / 2
    middle = (middle / size).round() * size
    bottom = np.quantile(boxes[:, 2] - boxes[:, 5] / 2, 0.01)
    top = np.quantile(boxes[:, 2] + boxes[:, 5] / 2, 0.99)
    top = max(
        top, *(facts["z"] + facts["size"][2] / 2 for facts in classes.values() if "z" in facts)
    )
    margin = np.median(boxes[:, 5]) / 2
    run.fill("augmentation.slope.lift", float(f"{margin / 8:.2g}"), "the boxes' heights")
    heights = np.round([bottom - margin, top + margin], 2).tolist()
    if source is not None:
        low_z, high_z = source.grid.range[2] + shift, source.grid.range[5] + shift
        heights = [min(low_z, math.floor(10 * bottom) / 10), max(high_z, math.ceil(10 * top) / 10)]
    edges = np.round([*middle - half, heights[0], *middle + half, heights[1]], 5).tolist()
    run.fill(
        "dataset.grid.range",
        edges,
        "the region; z from the " + ("checkpoint and the boxes" if source else "boxes"),
    )


def derive_schedule(run: Derivation, frames: int, classes: int) -> None:
    """Few frames get a small network and small batches, which learn in minutes on a CPU."""
    reason, full = f"{frames} frames", frames >= _FULL_NETWORK_FRAMES
    run.fill("encoder.channels", [64 if full else 32], reason)
    for key, value in (_FULL_NETWORK if full else _SMALL_NETWORK).items():
        run.fill(f"backbone.{key}", value, reason)
    # Ungrouped, every anchor scores every class, which grows with the square of their number.
    run.fill("head.grouped", classes > 4, f"{classes} classes")

    _, devices, nodes = chosen_devices(run.get("trainer"))
    batch = max(2 ** int(np.digitize(frames, [0, 500, 2000, 10_000])), devices * nodes)
    batch = run.fill("batch_size", batch, reason)
    if not (isinstance(batch, int) and batch > 0):
        raise InputError(f"batch_size must be a whole number of at least 1, not {batch}.")
    run.fill("frozen_batchnorm", 0.3 if batch <= 4 else 0, "the batch size")
    per_epoch = math.ceil(frames / batch)
    epochs = run.get("trainer.max_epochs")
    if epochs is None:
        seen = max(min(np.clip(2 * frames**0.5, 20, 60) * frames, 600_000), 10 * frames, 1400)
        steps = round(seen / batch / (4 if run.fine_tuning else 1) / 50) * 50 or 50
        if run.get("trainer.max_steps") is None:
            run.set("trainer.max_steps", steps, reason)
        epochs = run.get("trainer.max_steps") / per_epoch
    checks = 4 if frames < _FULL_NETWORK_FRAMES else 20
    run.fill("trainer.check_val_every_n_epoch", max(math.ceil(epochs / checks), 1), "the steps")
    rate = 0.001 if run.fine_tuning else 0.003 if full else 0.008
    run.fill("optimizer.lr", rate, "fine-tuning" if run.fine_tuning else "the network")


def _divides(step: float, extent: np.ndarray) -> bool:
    return bool(np.allclose(extent / step, (extent / step).round(), atol=1e-4))
