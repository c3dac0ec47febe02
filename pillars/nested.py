"""Settings as nested dictionaries, reached by dotted keys such as `head.nms.iou`."""

from collections.abc import Iterator, Mapping
from typing import Any

TARGET = "_target_"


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
