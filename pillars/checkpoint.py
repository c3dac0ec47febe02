"""Checkpoints: tensors and plain values, from which a network is rebuilt without Hydra.

A checkpoint is a `torch.save` dictionary. `state_dict` holds the weights under `network.`, and
`pillars` holds the format, the task and each part's name and arguments. Training adds
Lightning's own keys. A file is untrusted: it can name only installed parts, and its strings
are never evaluated.
"""

import json
import pkgutil
import zipfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from pillars.blueprint import HEAD_PARTS, Blueprint, Part
from pillars.errors import InputError
from pillars.io.files import PathLike, atomic_file
from pillars.migration import from_format_1
from pillars.network import STAGES, Network
from pillars.plugins import installed_targets
from pillars.soundness import no_larger_than, require_finite_settings, require_sound_weights
from pillars.task import Task

FORMAT = 2
KEY = "pillars"
PREFIX = "network."

Trust = str | type | Iterable[str | type] | None
"""Local classes that a checkpoint may build, as classes or import paths."""


@dataclass(frozen=True)
class Checkpoint:
    """A model's blueprint and weights, and the file that holds them."""

    blueprint: Blueprint
    weights: Mapping[str, Tensor]
    path: Path

    @classmethod
    def load(
        cls, path: PathLike, trust: Trust = None, score_threshold: float | None = None
    ) -> Self:
        """A `score_threshold` replaces the head's own."""
        content = read_checkpoint(path)
        try:
            stored = content[KEY]
            groups = [*STAGES, *(group for group in HEAD_PARTS if group in stored)]
            parts = {group: _part(group, stored, _trusted(trust)) for group in groups}
            if score_threshold is not None:
                head = parts["head"].arguments
                nms = {**(head.get("nms") or {}), "score_threshold": score_threshold}
                parts["head"] = replace(parts["head"], arguments={**head, "nms": nms})
            require_finite_settings(stored)
            blueprint = Blueprint(Task.from_plain(stored["task"]), **parts)
            require_sound_weights(weights := stored_weights(content))
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"{path} is damaged: its settings are unusable ({error!r}).") from None
        return cls(blueprint, weights, Path(path))

    def network(self) -> Network:
        try:
            with no_larger_than(self.weights):
                network = self.blueprint.build()
            network.load_state_dict(self.weights)
        except (LookupError, RuntimeError, TypeError, ValueError) as error:
            reason = " ".join(str(error).split())[:300]
            raise InputError(f"{self.path} does not describe a network: {reason}") from None
        return network

    def save(self) -> None:
        state = {PREFIX + name: tensor for name, tensor in self.weights.items()}
        write_checkpoint({KEY: describe(self.blueprint), "state_dict": state}, self.path)


def describe(blueprint: Blueprint) -> dict[str, Any]:
    """The blueprint as plain values."""
    description: dict[str, Any] = {"format": FORMAT, "task": blueprint.task.to_plain()}
    for group, part in blueprint.parts().items():
        description[group] = _identity(group, part.kind) | {"arguments": part.all_arguments(group)}
    return json.loads(json.dumps(description))


def stored_weights(content: Mapping[str, Any]) -> dict[str, Tensor]:
    return {name.removeprefix(PREFIX): value for name, value in content["state_dict"].items()}


def read_tensors(path: PathLike) -> Any:
    """What a `torch.save` file holds, provided that is only tensors and plain values."""
    path = Path(path).expanduser()
    if not path.is_file():
        best = path / "checkpoints" / "best.ckpt"
        hint = f" Did you mean {best}?" if best.is_file() else ""
        raise InputError(f"{path} is not a file.{hint}")
    try:
        if zipfile.is_zipfile(path):  # torch ignores the checksums, and would load flipped bits
            with zipfile.ZipFile(path) as archive:
                if archive.testzip() is not None:
                    raise zipfile.BadZipFile
        return torch.load(path, map_location="cpu", weights_only=True)
    except Exception:  # a damaged archive or pickle fails with almost any exception
        raise InputError(
            f"{path} is not a usable checkpoint: it is cut short or corrupt, or holds more than"
            " tensors and plain values. Copy it again or, if it is mmdetection3d's or"
            " OpenPCDet's, convert it with `pillars import`."
        ) from None


def read_checkpoint(path: PathLike) -> dict[str, Any]:
    content = read_tensors(path)
    stored = content.get(KEY) if isinstance(content, dict) else None
    if not (isinstance(stored, dict) and isinstance(content.get("state_dict"), dict)):
        raise InputError(
            f"{path} is not a Pillars checkpoint. If it is mmdetection3d's or OpenPCDet's, convert"
            " it with `pillars import`."
        )
    if not isinstance(version := stored.get("format"), int) or not 1 <= version <= FORMAT:
        raise InputError(
            f"{path} has checkpoint format {version}, and this release reads up to {FORMAT}."
            " Upgrade Pillars to open a newer format."
        )
    return content


def write_checkpoint(content: Mapping[str, Any], path: Path) -> None:
    with atomic_file(path) as file:
        try:
            torch.save(content, file)
        except RuntimeError as error:
            # torch hides a full disk behind its own failure to close the archive.
            raise error.__context__ if isinstance(error.__context__, OSError) else error from None


def target_of(group: str, kind: type) -> str:
    """The `_target_` by which a config names a part's class."""
    name = _identity(group, kind).get("name")
    return _import_path(kind) if name is None else installed_targets(group)[name]


def _identity(group: str, kind: type) -> dict[str, str]:
    for name, target in installed_targets(group).items():
        with suppress(Exception):  # another plugin's broken module is no concern here
            if pkgutil.resolve_name(target) is kind:
                return {"name": name}
    return {"local": _import_path(kind)}


def _part(group: str, description: Mapping[str, Any], trusted: Mapping[str, str | type]) -> Part:
    stored = description[group]
    found: str | type | None
    if "local" in stored:
        if (found := trusted.get(stored["local"])) is None:
            raise InputError(
                f"its {group} is the local class {stored['local']}, and importing that runs its"
                f" code. If you know the class, allow it with trust={stored['local']}"
            )
    elif (found := installed_targets(group).get(stored["name"])) is None:
        raise InputError(f"its {group}, {stored['name']}, is not installed. Install its plugin.")
    try:
        kind = pkgutil.resolve_name(found) if isinstance(found, str) else found
    except (ImportError, AttributeError) as error:
        raise InputError(f"its {group}, {found}, cannot be imported: {error}") from None
    arguments = dict(stored["arguments"])
    return Part(kind, from_format_1(kind, arguments) if description["format"] == 1 else arguments)


def _trusted(trust: Trust) -> dict[str, str | type]:
    entries = [trust] if isinstance(trust, str | type) else trust or []
    return {entry if isinstance(entry, str) else _import_path(entry): entry for entry in entries}


def _import_path(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"
