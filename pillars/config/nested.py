"""Settings as nested dictionaries, reached by dotted keys such as `head.nms.iou`."""

from collections.abc import Iterator, Mapping
from typing import Any

TARGET = "_target_"
PARTIAL = "_partial_"

Config = dict[str, Any]


def lookup(config: Any, key: str) -> Any:
    for part in key.split("."):
        config = config.get(part) if isinstance(config, dict) else None
    return config


def assign(config: Config, key: str, value: Any) -> None:
    parent, _, leaf = key.rpartition(".")
    (lookup(config, parent) if parent else config)[leaf] = value


def dotted_keys(config: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in config.items():
        yield f"{prefix}{key}"
        if isinstance(value, dict):
            yield from dotted_keys(value, f"{prefix}{key}.")


def leaf_keys(config: Config, prefix: str = "") -> list[str]:
    """The dotted keys that hold a value rather than more keys."""
    return [
        prefix + key for key in dotted_keys(config) if not isinstance(lookup(config, key), dict)
    ]


def remove(config: Config, key: str) -> None:
    parent, _, leaf = key.rpartition(".")
    del (lookup(config, parent) if parent else config)[leaf]
