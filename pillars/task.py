"""What a model is for: its grid, its classes and the points that it takes."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import msgspec
import torch
from torch import Tensor

from pillars.errors import InputError, require_choice, require_count
from pillars.grid import Grid

LAG = "lag"
"""The field that holds a point's age in seconds, where sweeps are merged."""

PAINT_PREFIX = "paint_"
"""A point field named `paint_car` holds the camera's score for the class car."""

PAINT_GAIN = 10.0
"""The default scaling of painted fields. Unscaled, scores of at most 1 are drowned by coordinates
of tens of metres in the first layer, and a short run never learns to use them."""

MAX_LAG = 10.0  # seconds; far above any model's history
MAX_SWEEPS = 100
VEHICLE_LENGTH = 3.0  # metres from which a class is vehicle-sized, and must overlap more


@dataclass(frozen=True)
class ObjectClass:
    """The facts of a class, from which heads and augmentation derive their settings."""

    name: str
    size: Sequence[float]  # typical length, width, height
    z: float  # typical height of the centre
    match: Sequence[float] = (0.5, 0.35)  # anchors match from the first IoU, miss below the second
    paste: int = 0  # how many to paste into a training frame
    group: str | None = None  # classes of one group share a branch of the head
    radius: float | None = None  # of circle NMS; by default, the width

    def __post_init__(self) -> None:
        key = f"dataset.facts.{self.name}"
        if len(self.size) != 3 or min(self.size) <= 0:
            raise InputError(f"{key}.size must be a positive length, width and height.")
        if len(self.match) != 2 or not 0 < self.match[1] <= self.match[0] <= 1:
            raise InputError(f"{key}.match must be two IoUs above 0, the higher one first.")
        require_count(f"{key}.paste", self.paste, least=0, most=1000)


@dataclass(frozen=True)
class PointFormat:
    """How a sensor's clouds become the network's input."""

    fields: Sequence[str] = ("x", "y", "z", "intensity")  # the columns that the network takes
    columns: Sequence[str] = ("x", "y", "z", "intensity")  # the columns of a headerless file
    scaling: Mapping[str, float | str] = field(default_factory=dict)  # a factor, or "tanh"
    sweeps: int = 1  # clouds merged, the newest included
    ego_radius: float = 0.0  # half the side of the square cut out around the sensor
    dtype: str = "float32"  # of the values in a headerless file
    ground: float | None = None  # the height of the ground in the training data, where known
    intensity_top: float | None = None  # the top of its intensity scale, before `scaling`
    intensity_quantiles: Sequence[float] | None = None  # of its intensity, evenly from 0 to 1
    field_of_view: float | None = None  # degrees from the range's direction to its widest points
    level: bool | None = None  # whether its ground was clear and level, where known

    def __post_init__(self) -> None:
        require_count("dataset.sweeps", self.sweeps, most=MAX_SWEEPS)
        if list(self.fields[:3]) != ["x", "y", "z"] or LAG in self.fields[:-1]:
            raise InputError(f"dataset.fields must start with x, y, z, and may end with {LAG}.")
        if self.sweeps > 1 and LAG not in self.fields:
            object.__setattr__(self, "fields", [*self.fields, LAG])
        for name, scale in self.scaling.items():
            require_choice("dataset.scaling", name, [*self.columns[3:], *self.fields[3:], LAG])
            if isinstance(scale, str):
                require_choice(f"dataset.scaling.{name}", scale, ["tanh"])

    @property
    def sensor_fields(self) -> list[str]:
        """The fields that a single cloud must bring."""
        return [name for name in self.fields if name != LAG]

    def scaled(self, points: Tensor) -> Tensor:
        if not self.scaling:
            return points
        scales = [self.scaling.get(name, 1.0) for name in self.fields]
        columns = zip(points.unbind(1), scales, strict=True)
        return torch.stack([c.tanh() if isinstance(s, str) else c * s for c, s in columns], 1)


@dataclass(frozen=True)
class Task:
    grid: Grid
    classes: Sequence[ObjectClass]
    points: PointFormat = field(default_factory=PointFormat)

    def __post_init__(self) -> None:
        if not self.classes or len({n.lower() for n in self.class_names}) < len(self.classes):
            raise InputError("dataset.classes must name at least one class, and none twice.")

    @property
    def class_names(self) -> tuple[str, ...]:
        return tuple(kind.name for kind in self.classes)

    @property
    def ground(self) -> float:
        """The ground's height in the training data, or else that of the lowest anchor's bottom."""
        if self.points.ground is not None:
            return self.points.ground
        return min(kind.z - kind.size[2] / 2 for kind in self.classes)

    @property
    def is_level(self) -> bool:
        """Whether the model expects level ground. If that is not known, a tall range says no."""
        if self.points.level is not None:
            return self.points.level
        return 2 <= self.grid.range[5] - self.grid.range[2] <= 10

    def to_plain(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> Self:
        try:
            classes = msgspec.convert(plain["classes"], list[ObjectClass])
            msgspec.convert(plain["points"], PointFormat)
        except msgspec.ValidationError as error:
            raise InputError(f"its task is not valid: {error}") from None
        return cls(Grid(**plain["grid"]), classes, PointFormat(**plain["points"]))


def class_groups(classes: Sequence[ObjectClass]) -> list[list[int]]:
    """The labels of each group, in order of first appearance. A class with none stands alone."""
    groups: dict[str, list[int]] = {}
    for label, kind in enumerate(classes):
        groups.setdefault(kind.group or kind.name, []).append(label)
    return list(groups.values())
