"""Settings that a dataset works out from its own files."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from pillars.blueprint import HEAD_PARTS
from pillars.checkpoint import Checkpoint, target_of
from pillars.config.nested import TARGET, Config, assign, lookup
from pillars.console import say

# These depend on the dataset, so are not copied from the checkpoint.
_NOT_ADOPTED = ("velocity", "max_pillars", "max_pillars_training", "nms", "anchor_range")


@dataclass(frozen=True)
class Derived:
    """A setting that was worked out from the data, with the reason for its value."""

    key: str
    value: Any
    reason: str

    @property
    def text(self) -> str:
        """As it is typed on a command line."""
        plain = json.dumps(self.value, separators=(",", ":"), ensure_ascii=False)
        return re.sub(r'"([^\W\d]\w*)"', r"\1", plain)


@dataclass
class Derivation:
    """Fills in a run's config. `weights` are those that the run starts from or scores."""

    config: Config
    weights: Checkpoint | None = None
    fine_tuning: bool = False
    entries: list[Derived] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def get(self, key: str) -> Any:
        return lookup(self.config, key)

    def fill(self, key: str, value: Any, reason: str) -> Any:
        """Set a key that is there and null -> the value that holds."""
        parent, _, leaf = key.rpartition(".")
        if (given := self.get(key)) is not None:
            return given
        if leaf in ((self.get(parent) if parent else self.config) or ()):
            self.set(key, value, reason)
        return value

    def set(self, key: str, value: Any, reason: str) -> None:
        assign(self.config, key, value)
        self.report(key, value, reason)

    def report(self, key: str, value: Any, reason: str) -> None:
        self.entries.append(Derived(key, value, reason))

    def adopt_network(self, typed: Collection[str]) -> None:
        """Take the stages of `weights`, apart from the choices and keys that were `typed`."""
        if self.weights is None or "experiment" in typed:
            return
        chosen = {*typed, "backbone"} if "encoder" in typed else typed  # an encoder picks one
        for stage, part in self.weights.blueprint.parts().items():
            config = self.config[stage] or {}
            replaced = stage in HEAD_PARTS and "head" in chosen
            if replaced or stage in chosen or f"{stage}.{TARGET}" in chosen:
                continue
            theirs = {k: v for k, v in part.arguments.items() if k not in _NOT_ADOPTED}
            adopted = {TARGET: target_of(stage, part.kind), **theirs}
            adopted |= {key: config[key] for key in _NOT_ADOPTED if config.get(key)}
            self.config[stage] = adopted = json.loads(json.dumps(adopted))
            for key in (key.partition(".")[2] for key in typed if key.startswith(f"{stage}.")):
                adopted.setdefault(key.partition(".")[0], {})
                assign(adopted, key, lookup(config, key))
            self.notes.append(f"The {stage}'s settings are those of {self.weights.path}.")

    def show_entries(self) -> None:
        say("Derived from the training split. To change one, give it on the command line:")
        for entry in self.entries:
            say(f"  {f'{entry.key}={entry.text}':48}  # {entry.reason}")

    def show_notes(self) -> None:
        for note in self.notes:
            say(f"Note: {note}")
