"""The change from a sensor's frame to a model's, for points, and back, for boxes."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from pillars.errors import InputError, require_count
from pillars.geometry.poses import transform
from pillars.sensor.ground import level_rotation
from pillars.sensor.intensity import QUANTILES, matched
from pillars.sensor.units import UNITS
from pillars.structures import Detections
from pillars.task import PointFormat

MOST_TURNS = 4


@dataclass(frozen=True)
class SensorFit:
    """How a cloud is fitted to a model. Each part that is None is estimated from the cloud.

    The points are brought to metres, moved from `centre` to the origin, turned level, and raised.
    """

    units: float | None = None  # metres in the cloud's unit of length; or m, cm, mm or ft
    centre: Sequence[float] | None = None  # where the sensor is in the cloud, in metres
    pitch: float | None = None  # degrees about y; positive if the sensor looks down
    roll: float | None = None  # degrees about x; positive if its left side is up
    z_offset: float | None = None  # metres added to the heights
    intensity_factor: float | None = None  # 0 needs no intensity
    intensity_levels: Sequence[float] = ()  # its quantiles, to match the training data's instead
    turns: int | None = None  # directions in which the model looks, from 1 to 4
    windows: bool | None = None  # whether it is a map, searched and levelled window by window

    def __post_init__(self) -> None:
        units: Any = self.units
        object.__setattr__(
            self, "units", UNITS.get(units.lower(), units) if isinstance(units, str) else units
        )
        if not (self.units is None or (_is_number(self.units) and self.units > 0)):
            raise InputError(
                f"units must be {', '.join(UNITS)} or a number of metres, not {units}."
            )
        for name in ("pitch", "roll", "z_offset", "intensity_factor"):
            if (value := getattr(self, name)) is not None and not _is_number(value):
                raise InputError(f"{name} must be a finite number, not {value}.")
        if (self.intensity_factor or 0) < 0 or len(self.intensity_levels) not in (0, QUANTILES):
            raise InputError(
                f"intensity_factor cannot be negative, and intensity_levels are {QUANTILES} values."
            )
        if self.turns is not None:
            require_count("turns", self.turns, most=MOST_TURNS)
        object.__setattr__(self, "intensity_levels", tuple(self.intensity_levels))
        if self.centre is not None:
            object.__setattr__(self, "centre", tuple(map(float, self.centre)))

    @property
    def is_complete(self) -> bool:
        return None not in vars(self).values()

    @property
    def is_tilted(self) -> bool:
        return bool(self.pitch or self.roll)

    @property
    def moves_points(self) -> bool:
        shifted = self.z_offset or any(self.centre or ())
        return bool(self.is_tilted or shifted or self.units not in (None, 1))

    @property
    def changes_intensity(self) -> bool:
        return bool(self.intensity_levels) or self.intensity_factor not in (None, 1)

    def filled(self, other: "SensorFit") -> Self:
        """With the parts of `other` in place of those that are None."""
        parts = {name: getattr(other, name) for name, own in vars(self).items() if own is None}
        if self.intensity_factor is None and not self.intensity_levels:
            parts["intensity_levels"] = other.intensity_levels
        return replace(self, **parts)

    def to_plain(self) -> dict[str, Any]:
        """For JSON. `SensorFit(**plain)` gives it back."""
        return asdict(self)

    def model_from_cloud(self) -> np.ndarray:
        """The (4, 4) pose, which applies once the cloud is in metres."""
        pose = np.eye(4)
        pose[:3, :3] = rotation = level_rotation(self.pitch or 0, self.roll or 0)
        pose[:3, 3] = [0, 0, self.z_offset or 0] - rotation @ (self.centre or (0, 0, 0))
        return pose

    def apply(self, points: Tensor, form: PointFormat) -> Tensor:
        """(N, D) points with the fields of `form` -> float32, as the model takes them."""
        if not (self.moves_points or self.changes_intensity):
            return points.float()
        columns = list(points.T.contiguous().unbind(0))
        if self.moves_points:
            pose = self.model_from_cloud()
            columns[:3] = affine(columns[:3], pose[:3, :3] * (self.units or 1), pose[:3, 3])
        columns = [column.float() for column in columns]
        if "intensity" in form.fields and self.changes_intensity:
            place = form.fields.index("intensity")
            if not self.intensity_levels:
                columns[place] = columns[place] * (self.intensity_factor or 0)
            elif form.intensity_quantiles is None:
                raise InputError("This model has no intensity quantiles. Use intensity_factor.")
            else:
                columns[place] = matched(
                    columns[place], self.intensity_levels, form.intensity_quantiles
                )
        return torch.stack(columns, 1)

    def in_cloud_frame(self, boxes: Tensor) -> tuple[Tensor, Tensor | None]:
        """(M, 7) boxes in the model's frame, or (M, 9) with velocity -> the same in the cloud's
        frame and units, and their (M, 4) rotations if the sensor is tilted."""
        if not self.moves_points:
            return boxes, None
        pose = np.linalg.inv(self.model_from_cloud())
        moved = moved_boxes(boxes, pose)
        scales = [1 if column == 6 else 1 / (self.units or 1) for column in range(boxes.shape[1])]
        rotations = _rotations(boxes[:, 6], self.pitch, self.roll) if self.is_tilted else None
        return moved * moved.new_tensor(scales), rotations

    def detections_in_cloud_frame(self, found: Detections) -> Detections:
        """`in_cloud_frame`, in double precision if the cloud's coordinates need that."""
        if not self.moves_points:
            return found
        boxes, rotations = self.in_cloud_frame(torch.from_numpy(found.with_velocity()).double())
        found = found.with_values((boxes if any(self.centre or ()) else boxes.float()).numpy())
        return replace(found, rotations=None if rotations is None else rotations.float().numpy())

    def in_model_frame(self, boxes: np.ndarray) -> np.ndarray:
        """The inverse of `in_cloud_frame`, for (M, 7) boxes."""
        if not self.moves_points:
            return boxes
        pose, boxes = self.model_from_cloud(), boxes * [*[self.units or 1] * 6, 1]
        yaw = boxes[:, 6]
        if self.is_tilted:  # the level heading that has this yaw when seen along the cloud's z
            ahead, left = np.linalg.solve(pose[:2, :2].T, np.stack([np.cos(yaw), np.sin(yaw)]))
            yaw = np.arctan2(left, ahead)
        return np.column_stack([transform(boxes[:, :3], pose), boxes[:, 3:6], yaw])


def affine(columns: Sequence[Tensor], matrix: np.ndarray, offset: Iterable[float]) -> list[Tensor]:
    """`matrix @ columns + offset`, term by term, so that every runtime rounds alike."""
    results = []
    for factors, shift in zip(matrix.round(15).tolist(), offset, strict=True):
        terms = [c if f == 1 else c * f for c, f in zip(columns, factors, strict=True) if f]
        total = sum(terms[1:], terms[0]) if terms else 0 * columns[0]
        results.append(total + float(shift) if shift else total)
    return results


def moved_boxes(boxes: Tensor, pose: np.ndarray) -> Tensor:
    """(M, 7 or 9) upright boxes under a (4, 4) pose. The yaw is the heading's, seen from above."""
    columns = boxes.unbind(1)
    centre = affine(columns[:3], pose[:3, :3], pose[:3, 3])
    yaw, velocity = columns[6], list(columns[7:])
    if not np.array_equal(pose[:2, :2], np.eye(2)):
        ahead, left = affine([yaw.cos(), yaw.sin()], pose[:2, :2], (0, 0))
        yaw = torch.atan2(left, ahead)
        velocity = velocity and affine(velocity, pose[:2, :2], (0, 0))
    return torch.stack([*centre, *columns[3:6], yaw, *velocity], 1)


def _rotations(yaw: Tensor, pitch: float | None, roll: float | None) -> Tensor:
    """(M,) yaws in the level frame -> (M, 4) quaternions w, x, y, z in the sensor's."""
    halves = np.radians([pitch or 0, roll or 0]) / -2
    (cos_p, cos_r), (sin_p, sin_r) = np.cos(halves), np.sin(halves)
    w, x, y, z = cos_r * cos_p, sin_r * cos_p, cos_r * sin_p, sin_r * sin_p
    product = np.array([[w, -z], [x, y], [y, -x], [z, w]])
    return torch.stack(affine([(yaw / 2).cos(), (yaw / 2).sin()], product, (0, 0, 0, 0)), 1)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.floating) and math.isfinite(value)


AS_IT_IS = SensorFit(1.0, (0, 0, 0), 0.0, 0.0, 0.0, 1.0, (), 1, False)
"""The fit that changes nothing."""
