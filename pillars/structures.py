"""What flows between the stages.

A box is x, y, z of the centre, length, width, height, and yaw counter-clockwise from +x, in
metres and radians with z up. Velocity is along x and y in m/s, and NaN where it is unknown.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from pillars.device import to_device

OTHER = -1
"""The label of an object that takes up room but is not to be learned."""


class Rows:
    """Base of dataclasses whose arrays have one row per object, and so stay aligned."""

    def _columns(self: Any) -> dict[str, np.ndarray]:
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}

    def __len__(self) -> int:
        return len(next(iter(self._columns().values())))

    def take(self, rows: np.ndarray | slice) -> Self:
        """The given rows: a mask, indices or a slice."""
        chosen = {name: column[rows] for name, column in self._columns().items()}
        return replace(self, **chosen)  # type: ignore[type-var]

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        names = parts[0]._columns()
        joined = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
        return replace(parts[0], **joined)  # type: ignore[type-var]


@dataclass(frozen=True, eq=False)
class Objects(Rows):
    """A frame's labelled objects."""

    boxes: np.ndarray  # (M, 7)
    labels: np.ndarray  # (M,) index into the class list, or OTHER
    velocity: np.ndarray  # (M, 2)
    pasteable: np.ndarray  # (M,) whether it may be copied into other frames

    @classmethod
    def of(cls, boxes: Any = (), labels: Any = (), velocity: Any = np.nan) -> Self:
        """Build from anything array-like. With no arguments: a frame labelled as empty."""
        boxes = np.array(boxes, np.float32).reshape(-1, 7)
        velocity = np.full((len(boxes), 2), velocity, np.float32)
        return cls(boxes, np.array(labels, np.int64), velocity, np.ones(len(boxes), bool))


@dataclass(frozen=True, eq=False)
class Frame:
    """One cloud with its objects."""

    id: str
    points: np.ndarray  # (N, D) float32, x, y, z first
    objects: Objects
    ground: np.ndarray | None = None  # (4,) the road's plane: ax + by + cz + d = 0


@dataclass(eq=False)
class Batch:
    """Frames joined end to end, without padding."""

    ids: list[str]
    points: Tensor  # (N, D)
    point_frames: Tensor  # (N,) rising position in `ids`
    boxes: Tensor  # (M, 7)
    labels: Tensor  # (M,)
    velocity: Tensor  # (M, 2)
    box_frames: Tensor  # (M,)
    indices: Sequence[int] = ()  # where the frames stand in their split
    # What follows from the labels. A batch made by `replace` has neither.
    _host: "Batch | None" = field(default=None, init=False, repr=False)
    _targets: Any = field(default=None, init=False, repr=False)
    _stamp: Any = field(default=None, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.ids)

    @classmethod
    def of(cls, frames: Sequence[Frame], indices: Sequence[int] = ()) -> Self:
        objects = [frame.objects.take(frame.objects.labels != OTHER) for frame in frames]
        joined = Objects.join(objects)
        positions = np.arange(len(frames))
        return cls(
            ids=[frame.id for frame in frames],
            points=torch.from_numpy(np.concatenate([f.points for f in frames], dtype=np.float32)),
            point_frames=torch.from_numpy(positions.repeat([len(f.points) for f in frames])),
            boxes=torch.from_numpy(joined.boxes).float(),
            labels=torch.from_numpy(joined.labels),
            velocity=torch.from_numpy(joined.velocity).float(),
            box_frames=torch.from_numpy(positions.repeat([len(part) for part in objects])),
            indices=indices,
        )

    def keep_boxes(self, mask: Tensor) -> Self:
        return replace(
            self,
            boxes=self.boxes[mask],
            labels=self.labels[mask],
            velocity=self.velocity[mask],
            box_frames=self.box_frames[mask],
        )

    def to(self, device: torch.device, non_blocking: bool = True) -> Self:
        """A copy to a GPU never blocks, and one from it always does."""
        moved = self._map(lambda tensor: to_device(tensor, device))
        if self.boxes.is_cpu and not (moved.boxes.is_cpu or moved.boxes.is_inference()):
            moved._host, moved._stamp = self, moved._label_versions()
        return moved

    def pin_memory(self) -> Self:
        return self._map(Tensor.pin_memory)

    def labels_on_host(self) -> "Batch":
        """Without the points. For a batch that came from the host, this does not wait."""
        source = self._host if self._host is not None and self._is_unchanged() else self
        bare = replace(source, points=torch.zeros(0, 3), point_frames=torch.zeros(0).long())
        return bare.to(torch.device("cpu"))

    @property
    def targets(self) -> Any:
        """The head's, if a loader's worker has built them and the labels are still the same."""
        return self._targets if self._is_unchanged() else None

    def with_targets(self, targets: Any) -> Self:
        batch = replace(self)
        batch._targets = targets
        return batch

    def _is_unchanged(self) -> bool:
        return self._stamp is None or self._stamp == self._label_versions()

    def _label_versions(self) -> list[tuple[int, int]]:
        labels = self.boxes, self.labels, self.velocity, self.box_frames
        return [(id(tensor), tensor._version) for tensor in labels]

    def _map(self, change: Callable[[Tensor], Any]) -> Self:
        targets = self.targets
        return mapped(self, change).with_targets(targets and mapped(targets, change))


def mapped[T](record: T, change: Callable[[Tensor], Any]) -> T:
    """A dataclass with each of its tensors changed."""
    tensors = {name: change(v) for name, v in vars(record).items() if isinstance(v, Tensor)}
    return replace(record, **tensors)  # type: ignore[type-var]


@dataclass(frozen=True, eq=False)
class Detections(Rows):
    """The boxes found in one frame, by falling score."""

    boxes: np.ndarray  # (M, 7)
    scores: np.ndarray  # (M,) from 0 to 1
    labels: np.ndarray  # (M,) index into `class_names`
    class_names: tuple[str, ...]
    velocity: np.ndarray | None = None  # (M, 2), if the model predicts it
    # (M, 4) quaternions w, x, y, z from each box's axes to the cloud's, if the ground is tilted
    # there. The yaw is then that of the box's length, seen along the cloud's z.
    rotations: np.ndarray | None = None
    ids: np.ndarray | None = None  # (M,) of their tracks, if they are tracked

    @property
    def names(self) -> list[str]:
        return [self.class_names[label] for label in self.labels]

    def with_velocity(self) -> np.ndarray:
        """The (M, 7) boxes, or (M, 9) if there is a velocity."""
        return self.boxes if self.velocity is None else np.hstack([self.boxes, self.velocity])

    def with_values(self, values: np.ndarray) -> Self:
        """With other boxes, given as `with_velocity` gives them."""
        velocity = None if self.velocity is None else values[:, 7:]
        return replace(self, boxes=values[:, :7], velocity=velocity)

    def moved(self, offset: Any) -> Self:
        """By (3,) metres, in float64 since those may be a map's."""
        if not np.any(offset):
            return self
        return replace(self, boxes=self.boxes + np.pad(np.asarray(offset, np.float64), (0, 4)))

    def scaled(self, factors: np.ndarray) -> Self:
        """In other units, given (3,) factors for x, y and z."""
        if np.all(factors == 1):
            return self
        values = self.with_velocity()
        return self.with_values(values * np.r_[factors, factors, 1, factors[:2]][: values.shape[1]])

    def for_classes(self, class_names: Sequence[str]) -> Self:
        """Renumbered for another class list, without the boxes whose class it lacks."""
        labels = label_names(self.class_names, class_names)[self.labels]
        return replace(self, labels=labels, class_names=tuple(class_names)).take(labels != OTHER)


@dataclass(frozen=True, eq=False)
class BoxSlots:
    """A head's boxes for a batch: a fixed number of slots per frame, some of them filled."""

    boxes: Tensor  # (B, K, 7), or (B, K, 9) with velocity
    scores: Tensor  # (B, K)
    labels: Tensor  # (B, K)
    filled: Tensor  # (B, K) bool

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The slots of several class groups or views, side by side."""
        return cls(*(torch.cat([getattr(p, f.name) for p in parts], 1) for f in fields(parts[0])))

    def packed(self) -> Tensor:
        """(B, K, 10+), which comes to the host in one copy."""
        columns = [each[..., None] for each in (self.scores, self.labels, self.filled)]
        return torch.cat([self.boxes, *columns], 2)

    @classmethod
    def unpacked(cls, packed: Tensor) -> Self:
        scores, labels, filled = packed[..., -3:].unbind(2)
        return cls(packed[..., :-3], scores, labels.long(), filled > 0)

    def cpu(self) -> Self:
        return self if self.boxes.is_cpu else self.unpacked(self.packed().cpu())

    def detections(self, class_names: Sequence[str]) -> list[Detections]:
        found = []
        arrays = (tensor.detach().numpy() for tensor in vars(self.cpu()).values())
        for boxes, scores, labels, filled in zip(*arrays, strict=True):
            rows = np.flatnonzero(filled)
            rows = rows[np.argsort(-scores[rows], kind="stable")]
            velocity = boxes[rows, 7:] if boxes.shape[1] > 7 else None
            found.append(
                Detections(
                    boxes[rows, :7], scores[rows], labels[rows], tuple(class_names), velocity
                )
            )
        return found


def label_names(names: Sequence[str] | np.ndarray, class_names: Sequence[str]) -> np.ndarray:
    """Each name's index in `class_names`, or OTHER. Letter case does not matter."""
    index = {name.lower(): label for label, name in enumerate(class_names)}
    return np.array([index.get(name.lower(), OTHER) for name in names], np.int64)
