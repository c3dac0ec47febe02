"""nuScenes' detection classes, and its results JSON."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from pillars.errors import InputError, suggestion
from pillars.geometry.poses import quaternion_yaws, yaw_quaternions
from pillars.io.files import atomic_file
from pillars.structures import Detections, Rows

CATEGORIES = {
    "car": ["vehicle.car"],
    "truck": ["vehicle.truck"],
    "bus": ["vehicle.bus.rigid", "vehicle.bus.bendy"],
    "trailer": ["vehicle.trailer"],
    "construction_vehicle": ["vehicle.construction"],
    "pedestrian": [
        f"human.pedestrian.{kind}"
        for kind in ("adult", "child", "construction_worker", "police_officer")
    ],
    "motorcycle": ["vehicle.motorcycle"],
    "bicycle": ["vehicle.bicycle"],
    "traffic_cone": ["movable_object.trafficcone"],
    "barrier": ["movable_object.barrier"],
}
CLASSES = tuple(CATEGORIES)
TRACKED_CLASSES = ("car", "truck", "bus", "trailer", "pedestrian", "motorcycle", "bicycle")
BICYCLE_RACK = "static_object.bicycle_rack"
ATTRIBUTES = (
    "",
    "vehicle.moving",
    "vehicle.parked",
    "vehicle.stopped",
    "cycle.with_rider",
    "cycle.without_rider",
    "pedestrian.moving",
    "pedestrian.standing",
    "pedestrian.sitting_lying_down",
)
MAX_BOXES = 500

_MOVING_SPEED = 0.2  # m/s
_AT_REST_AND_MOVING = {
    **dict.fromkeys(CLASSES[:5], ("vehicle.parked", "vehicle.moving")),
    "bus": ("vehicle.stopped", "vehicle.moving"),
    "pedestrian": ("pedestrian.standing", "pedestrian.moving"),
    **dict.fromkeys(("motorcycle", "bicycle"), ("cycle.without_rider", "cycle.with_rider")),
    **dict.fromkeys(("traffic_cone", "barrier"), ("", "")),
}
_META = {
    f"use_{source}": source == "lidar" for source in ("camera", "lidar", "radar", "map", "external")
}


@dataclass(frozen=True, eq=False)
class NuScenesBoxes(Rows):
    """A sample's labels or detections, in the global frame."""

    boxes: np.ndarray  # (M, 7) float64
    labels: np.ndarray  # (M,) index into CLASSES
    velocity: np.ndarray  # (M, 2)
    attributes: np.ndarray  # (M,) index into ATTRIBUTES
    scores: np.ndarray  # (M,)


def likely_attributes(labels: np.ndarray, velocity: np.ndarray) -> np.ndarray:
    """(M,) labels and (M, 2) velocity -> (M,) attributes, by whether each object moves."""
    table = np.array([[ATTRIBUTES.index(a) for a in _AT_REST_AND_MOVING[name]] for name in CLASSES])
    return table[labels, (np.hypot(*velocity.T) > _MOVING_SPEED).astype(int)]


def global_boxes(translation: np.ndarray, size: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    """nuScenes' centres, (width, length, height) and quaternions -> (M, 7)."""
    return np.column_stack([translation, size[:, [1, 0, 2]], quaternion_yaws(rotation)])


def column(values: Iterable[Iterable[Any]], width: int) -> np.ndarray:
    """Tuples of numbers -> (M, width) float64."""
    return np.fromiter(chain.from_iterable(values), np.float64).reshape(-1, width)


_Positive = Annotated[float, msgspec.Meta(gt=0)]


class _Box(msgspec.Struct, gc=False):
    sample_token: str
    translation: tuple[float, float, float]
    size: tuple[_Positive, _Positive, _Positive]
    rotation: tuple[float, float, float, float]
    velocity: tuple[float | None, float | None]
    detection_name: str
    detection_score: float
    attribute_name: str


class _Results(msgspec.Struct):
    results: dict[str, msgspec.Raw]


def read_results(path: Path) -> dict[str, NuScenesBoxes]:
    """Sample token -> detections, in the file's order."""
    where = str(path)
    try:
        samples = _split_by_sample(path.read_bytes().removeprefix(b"\xef\xbb\xbf"))
        decoder, found = msgspec.json.Decoder(list[_Box]), {}
        for token, raw in samples.items():
            where = f"{path}, sample {token}"
            found[token] = _as_arrays(decoder.decode(raw))
    except (msgspec.DecodeError, InputError) as error:
        raise InputError(f"{where}: not valid nuScenes results. {error}") from None
    return found


def write_results(
    path: Path, results: Mapping[str, NuScenesBoxes], use_camera: bool = False
) -> None:
    meta = _META | {"use_camera": use_camera}
    samples = {token: msgspec.Raw(_encode(token, found)) for token, found in results.items()}
    with atomic_file(path) as file:
        file.write(msgspec.json.encode({"meta": meta, "results": samples}))


def write_tracks(path: Path, tracks: Mapping[str, tuple[int, Detections]]) -> None:
    """Sample token -> its scene's number, and its tracks in the global frame by falling score."""
    keys = "translation", "size", "rotation", "velocity", "tracking_score", "tracking_name"
    samples = {}
    for token, (scene, found) in tracks.items():
        found = found.take(slice(MAX_BOXES))
        assert found.ids is not None and found.velocity is not None
        arrays = *_placement(found.boxes), found.velocity, found.scores
        rows = zip(*(array.tolist() for array in arrays), found.names, strict=True)
        boxes = [
            {
                "sample_token": token,
                "tracking_id": f"{scene}-{id}",
                **dict(zip(keys, row, strict=True)),
            }
            for id, row in zip(found.ids, rows, strict=True)
        ]
        samples[token] = msgspec.Raw(msgspec.json.encode(boxes))
    with atomic_file(path) as file:
        file.write(msgspec.json.encode({"meta": _META, "results": samples}))


def _placement(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The inverse of `global_boxes`."""
    return boxes[:, :3], boxes[:, [4, 3, 5]], yaw_quaternions(boxes[:, 6])


def _split_by_sample(text: bytes) -> dict[str, msgspec.Raw]:
    try:
        return msgspec.json.decode(text, type=_Results).results
    except msgspec.DecodeError:  # Python writes an unknown velocity as NaN, which JSON lacks
        return msgspec.json.decode(text.replace(b"NaN", b"null"), type=_Results).results


def _as_arrays(rows: list[_Box]) -> NuScenesBoxes:
    if len(rows) > MAX_BOXES:
        raise InputError(f"It has {len(rows)} boxes, and the benchmark allows {MAX_BOXES}.")
    values = column(
        [(*r.translation, *r.size, *r.rotation, *r.velocity, r.detection_score) for r in rows], 13
    )
    return NuScenesBoxes(
        global_boxes(values[:, :3], values[:, 3:6], values[:, 6:10]),
        _indices([row.detection_name for row in rows], CLASSES),
        values[:, 10:12].copy(),
        _indices([row.attribute_name for row in rows], ATTRIBUTES),
        values[:, 12].copy(),
    )


def _indices(names: list[str], known: tuple[str, ...]) -> np.ndarray:
    index = {name: number for number, name in enumerate(known)}
    try:
        return np.array([index[name] for name in names], np.int64)
    except KeyError as error:
        raise InputError(f"{error} is unknown. {suggestion(error.args[0], known)}") from None


def _encode(token: str, found: NuScenesBoxes) -> bytes:
    arrays = [*_placement(found.boxes), found.velocity]
    arrays += [
        np.array(CLASSES)[found.labels],
        found.scores,
        np.array(ATTRIBUTES)[found.attributes],
    ]
    rows = zip(*(array.tolist() for array in arrays), strict=True)
    return msgspec.json.encode([_Box(token, *row) for row in rows])
