"""Reading the settings that checkpoints and run folders of format 1 hold.

Format 1 stored only the arguments that a config gave, and some defaults have changed since.
"""

import inspect
from collections.abc import Mapping
from typing import Any

from pillars.blueprint import takes_argument
from pillars.encoders import PillarEncoder
from pillars.heads import AnchorHead, CenterHead, PillarHead

_NMS = {"iou": 0.01, "candidates": 1000}
_FORMAT_1_DEFAULTS: dict[type, dict[str, Any]] = {
    PillarEncoder: {"balanced": False},
    AnchorHead: {"nms": _NMS},
    CenterHead: {"nms": _NMS, "weights": {"box": 0.25}},
    PillarHead: {"nms": _NMS},
}


def from_format_1(kind: type, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that build the stage as format 1 did. A subclass of a built-in stage is
    taken to pass them on, unless it has a default of its own."""
    migrated = dict(arguments)
    for base, defaults in _FORMAT_1_DEFAULTS.items():
        for name, old in defaults.items():
            if not (issubclass(kind, base) and takes_argument(kind, name)):
                continue
            own = None if kind.__init__ is base.__init__ else _default(kind, name)  # type: ignore[misc]
            given = migrated.get(name, own)
            if isinstance(old, dict):
                migrated[name] = old | dict(given or {})
            else:
                migrated[name] = old if given is None else given
    return migrated


def _default(kind: type, name: str) -> Any:
    parameter = inspect.signature(kind).parameters.get(name)
    return None if parameter is None or parameter.default is parameter.empty else parameter.default
