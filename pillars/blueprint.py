"""The classes and arguments that a network is built from."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pillars.errors import InputError
from pillars.grid import MAX_CELLS
from pillars.heads import Assigner, BoxLoss, ClassLoss
from pillars.network import STAGES, Network
from pillars.stages import Backbone, Encoder, Head
from pillars.task import Task

HEAD_PARTS = ("assigner", "class_loss", "box_loss")
"""The groups that a head takes as arguments. Where one is not chosen, the head uses its own."""

PARTS = (*STAGES, *HEAD_PARTS)
CONTRACTS: dict[str, type] = dict(
    zip(PARTS, (Encoder, Backbone, Head, Assigner, ClassLoss, BoxLoss), strict=True)
)
SUPPLIED = {
    "encoder": ("grid", "fields"),
    "backbone": ("inputs",),
    "head": ("inputs", "grid", "classes", *HEAD_PARTS),
}
"""The arguments that Pillars passes to each stage."""


@dataclass(frozen=True)
class Part:
    """A stage, assigner or loss: its class, with the plain arguments that its config gives it."""

    kind: type
    arguments: Mapping[str, Any]

    def all_arguments(self, group: str) -> dict[str, Any]:
        """With the class's defaults written out, so that a change to one alters no saved model."""
        arguments = dict(self.arguments)
        for name, parameter in inspect.signature(self.kind).parameters.items():
            if name in SUPPLIED.get(group, ()) or not _is_plain(default := parameter.default):
                continue
            given = arguments.setdefault(name, default)
            if group == "head" and name in ("weights", "nms") and isinstance(default, dict):
                arguments[name] = default | dict(given or {})  # heads merge these two likewise
        return arguments


@dataclass(frozen=True)
class Blueprint:
    """All that it takes to build a network, and all that a checkpoint stores beside weights."""

    task: Task
    encoder: Part
    backbone: Part
    head: Part
    assigner: Part | None = None
    class_loss: Part | None = None
    box_loss: Part | None = None

    def __post_init__(self) -> None:
        for group, part in self.parts().items():
            contract = CONTRACTS[group]
            if not (isinstance(part.kind, type) and issubclass(part.kind, contract)):
                home = "stages" if group in STAGES else "heads"
                raise InputError(
                    f"{group}: {part.kind} must subclass pillars.{home}.{contract.__name__}."
                )
            if group in HEAD_PARTS and not takes_argument(self.head.kind, group):
                raise InputError(f"The head, {self.head.kind.__name__}, takes no {group}=.")

    def parts(self) -> dict[str, Part]:
        """Those that are chosen, by group."""
        return {group: part for group in PARTS if (part := getattr(self, group)) is not None}

    def build(self) -> Network:
        """A network with fresh weights."""
        grid, fields, classes = self.task.grid, self.task.points.fields, self.task.classes
        if grid.width * grid.height > MAX_CELLS:
            raise InputError(
                f"dataset.grid has {grid.width} by {grid.height} pillars, and the limit is"
                f" {MAX_CELLS:,} in all. Use larger pillars or a smaller range."
            )
        encoder = self.encoder.kind(grid=grid, fields=fields, **self.encoder.arguments)
        backbone = self.backbone.kind(inputs=encoder.outputs, **self.backbone.arguments)
        grid.require_stride(max(backbone.coarsest_stride, *(o.stride for o in backbone.outputs)))
        chosen = {
            group: part.kind(**part.arguments)
            for group, part in self.parts().items()
            if group in HEAD_PARTS
        }
        head = self.head.kind(
            inputs=backbone.outputs, grid=grid, classes=classes, **chosen, **self.head.arguments
        )
        return Network(self.task, encoder, backbone, head)


def takes_argument(kind: type, name: str) -> bool:
    parameters = inspect.signature(kind).parameters
    return name in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def _is_plain(value: Any) -> bool:
    """Whether JSON can hold it."""
    if isinstance(value, dict):
        return all(isinstance(key, str) and _is_plain(item) for key, item in value.items())
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str)
