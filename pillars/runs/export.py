"""Exporting a checkpoint to ONNX, TensorRT or Autoware."""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pillars.console import say
from pillars.errors import InputError, require_choice, require_extra
from pillars.export.checking import (
    DENSE_POINTS,
    FP16,
    FP32,
    Named,
    Runner,
    in_metres,
    require_close_boxes,
    require_same_boxes,
    sample_clouds,
    simulated_streets,
)
from pillars.heads.selection import keep_confident_boxes
from pillars.inference import Detector
from pillars.inference.calibration import CLOUDS
from pillars.io.files import atomic_file
from pillars.network import Network
from pillars.runs.clouds import CloudSettings
from pillars.runs.feeding import Input
from pillars.runs.folders import new_folder, require_new
from pillars.sensor.fit import AS_IT_IS, SensorFit
from pillars.structures import Detections

_OWN_CLOUDS = 4
_ROOM = 4096  # candidates of a class group in one view, which is some hundreds of objects


@dataclass
class ExportSettings(CloudSettings):
    """conf/export.yaml explains each."""

    output: str | None
    target: str
    precision: str | None
    skip_ground: bool
    reference: str | None
    capacity: int | None
    candidates: int


def export(settings: ExportSettings) -> None:
    """Trace the network, check the result against PyTorch, and write it."""
    require_choice("target", settings.target, ("onnx", "tensorrt", "autoware"))
    settings.precision = settings.precision or ("fp16" if settings.target == "tensorrt" else "fp32")
    precisions = ["fp32", "int8" if settings.target == "onnx" else "fp16"]
    require_choice("precision", settings.precision, precisions)
    if settings.precision == "int8" and (settings.reference or not settings.skip_ground):
        raise InputError("precision=int8 goes with neither reference= nor skip_ground=false.")
    require_new("reference", settings.reference)
    if sys.version_info >= (3, 15) and find_spec("onnxruntime") is None:
        raise InputError(
            "`pillars export` needs onnxruntime, which has no build for Python 3.15. Under Python"
            ' 3.14, run: pip install ".[export]"'
        )
    require_extra("export", "`pillars export`", "onnx", "onnxruntime", "onnxscript")
    if settings.target != "autoware" and settings.output is not None:
        require_new("output", output := Path(settings.output))
        _export(settings, output.parent, output.name)
        return
    with new_folder(settings.output, "export") as folder:
        _export(settings, folder, f"{Path(str(settings.checkpoint)).stem}.onnx")


def _export(settings: ExportSettings, folder: Path, name: str) -> None:
    network = settings.network()
    task, in_int8 = network.task, settings.precision == "int8"
    items = settings.first_inputs(task, CLOUDS if in_int8 else _OWN_CLOUDS)
    fit, fields = _built_in_fit(settings, items), list(task.points.fields)
    if items and not any("intensity" in item.cloud.fields for item in items):
        fields = [name for name in fields if name != "intensity"]
    own = [(item.name, item.points.astype(np.float32)) for item in items]
    if settings.target == "autoware":  # the check feeds clouds on the model's own ground
        from pillars.export.autoware import require_no_fit

        require_no_fit(fit, task)
        own = [(name, fit.apply(torch.tensor(c), task.points).numpy()) for name, c in own]
        fit, fields = AS_IT_IS, list(task.points.fields)
    if settings.capacity is None:
        settings.capacity = 2**19 if network.task.points.sweeps > 1 else 2**17
    say("Tracing the network, which takes up to a minute.")
    columns = list(map(task.points.fields.index, fields))
    if in_int8 and not own:
        own = simulated_streets(task, CLOUDS, fit)
    calibration = [cloud[:, columns] for _, cloud in own] if in_int8 else None
    files, run = _trace(settings, network, name, fit, fields, calibration)
    detector = Detector(network, adapt=False, fit=fit)

    def both(points: np.ndarray) -> tuple[Detections, Detections]:
        return detector(points), run(points[:, columns])

    if in_int8:
        say(require_close_boxes((both(cloud) for _, cloud in own), fit))
    else:
        most = settings.capacity if settings.target == "tensorrt" else DENSE_POINTS
        reference = _check(settings, detector, both, sample_clouds(task, own, most, fit), columns)
    paths = {folder / name: content for name, content in files.items()}
    if settings.reference is not None:
        np.savez_compressed(packed := BytesIO(), **reference)
        paths[Path(settings.reference)] = packed.getvalue()
    for path, content in paths.items():
        with atomic_file(path) as file:
            file.write(content)
        say(f"Wrote {path}")
    if settings.target == "autoware":
        from pillars.export.autoware import launch_command

        say(f"The model's sweeps take effect only with both paths: {launch_command(folder)}")


def _check(
    settings: ExportSettings,
    detector: Detector,
    both: Callable[[np.ndarray], tuple[Detections, Detections]],
    clouds: Iterable[Named],
    columns: Sequence[int],
) -> dict[str, Any]:
    """`both` gives PyTorch's boxes and the graph's -> the arrays of a reference file."""
    # Autoware's files are in fp32 whatever its node is told to build them in.
    within = FP16 if (settings.target, settings.precision) == ("tensorrt", "fp16") else FP32
    threshold = getattr(getattr(detector.network.head, "select", None), "score_threshold", 0)
    compared, reference = False, dict[str, Any]()
    for number, (title, points) in enumerate(clouds):
        found, exported = both(points)
        ours, theirs = (in_metres(each, detector.stated) for each in (found, exported))
        gap = require_same_boxes(title, ours, theirs, threshold, within)
        compared |= gap is not None
        closeness = f", within {gap:.0e} of PyTorch's" if gap else ""
        say(f"  {title}: {len(points):,} points, {len(found)} boxes{closeness}")
        arrays = {
            "points": points[:, columns],
            "boxes": found.boxes,
            "scores": found.scores,
            "labels": found.labels,
        }
        reference |= {f"{number}/{key}": array for key, array in arrays.items()}
    if not compared:
        raise InputError(
            "The model finds no box in the sample clouds, so the exported graph cannot be checked."
            " Give input= some clouds with objects, or lower score_threshold=. Nothing was written."
        )
    return reference


def _built_in_fit(settings: ExportSettings, items: Sequence[Input]) -> SensorFit:
    """That of the input's clouds, or else only what is stated."""
    if not items:
        if settings.adapt and settings.target != "autoware":
            say("With no input=, the file holds only the parts of a sensor fit that were given.")
        return settings.stated().filled(AS_IT_IS)
    fits = {replace(item.fit, turns=max(each.fit.turns or 1 for each in items)) for item in items}
    if any(fit.windows or any(fit.centre or ()) for fit in fits):
        raise InputError(
            f"input={settings.input} is in a map's coordinates, where each cloud needs a fit of its"
            " own, and a file holds one. Export for clouds in the sensor's frame, or use `predict`."
        )
    if len(fits) > 1:
        raise InputError(
            f"The clouds of input={settings.input} are from different sensors or mounts, and a file"
            " holds one fit. Give those of one."
        )
    return fits.pop()


def _trace(
    settings: ExportSettings,
    network: Network,
    name: str,
    fit: SensorFit,
    fields: Sequence[str],
    calibration: Sequence[np.ndarray] | None,
) -> tuple[dict[str, bytes], Runner]:
    """Imports only now, so that a missing extra or a bad setting is reported at once."""
    from pillars.export import autoware, portable, tensorrt

    half = settings.precision == "fp16"
    if settings.target == "autoware":
        return autoware.export_autoware(network, half)
    if settings.target == "tensorrt":
        assert settings.capacity is not None
        tensorrt.keep_to_candidates(network, settings.candidates, settings.adapt)
        model, run_exported = tensorrt.export_tensorrt(
            network, settings.capacity, half, fit, fields
        )
    else:
        if settings.adapt:
            keep_confident_boxes(network.head, _ROOM)
        model, run_exported = portable.export_portable(
            network, fit, fields, settings.skip_ground, calibration
        )
    return {name: model.SerializeToString()}, run_exported
