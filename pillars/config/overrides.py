"""Command-line settings, made ready for Hydra's grammar."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override as ParsedOverride
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from pillars.errors import InputError

PATH_KEYS = (
    "cache",
    "checkpoint",
    "config",
    "config_dir",
    "dataset.painting.maps",
    "dataset.root",
    "input",
    "labels",
    "output",
    "painting.maps",
    "poses",
    "reference",
    "results",
    "resume",
    "save_experiment",
    "weights",
)
_TEXT_KEYS = (*PATH_KEYS, "scorer.python", "dataset.clouds", "dataset.labels", "recording", "topic")

# Their keys are not listed in conf/, and are checked when their objects are built.
_OPEN_KEYS = ("trainer.", "scheduler.", "dataset.facts.", "dataset.scaling.")
_OPEN_MAPPINGS = ("dataset.facts", "dataset.scaling")


@dataclass(frozen=True)
class Override:
    """One KEY=VALUE argument."""

    key: str
    text: str  # as Hydra takes it

    @classmethod
    def of(cls, argument: str, sweep: bool = False) -> Self:
        """Paths, and values outside Hydra's grammar, are taken as the shell passed them."""
        name, equals, value = argument.partition("=")
        key = name.lstrip("+~")
        if not equals and not name.startswith("~"):
            raise InputError(
                f"{argument} is not a setting. Write key=value, and quote values with spaces."
            )
        if key in ("hydra.run.dir", "hydra.sweep.dir", "hydra.searchpath"):
            raise InputError(f"{key} is not used. Use output= or --config-dir.")
        if equals and (
            key.startswith(_OPEN_KEYS) or key.endswith("._partial_") or key in _OPEN_MAPPINGS
        ):
            name = f"++{key}"
        if key in _TEXT_KEYS and value != "null" and not _is_quoted(value):
            if not value:
                raise InputError(f"{key}= is empty. Give a path.")
            several = sweep and key != "output" and not Path(value).exists()
            value = ",".join(map(quoted, value.split(",") if several else [value]))
        elif equals and not _parses(f"{name}={value}"):
            value = quoted(value)
        if not _parses(text := f"{name}{equals}{value}"):
            raise InputError(f"{argument} is not a setting: {key} cannot be a key.")
        return cls(key, text)

    @property
    def parsed(self) -> ParsedOverride:
        return OverridesParser.create().parse_override(self.text)

    @property
    def plain(self) -> Any:
        """The value, as Python's."""
        value = self.parsed.value()
        return value.text if isinstance(value, QuotedString) else value


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _is_quoted(value: str) -> bool:
    return len(value) > 1 and value[0] == value[-1] and value[0] in "'\""


def _parses(text: str) -> bool:
    try:
        OverridesParser.create().parse_overrides([text])
    except HydraException:
        return False
    return True
