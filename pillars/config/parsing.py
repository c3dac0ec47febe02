"""From a command's plain settings to its dataclass."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Annotated, Any

import msgspec

from pillars.errors import InputError, suggestion

Count = Annotated[int, msgspec.Meta(ge=1)]


def parse_settings[T](config: Mapping[str, Any], schema: type[T]) -> T:
    """Check the names and types of a command's settings, and build its dataclass."""
    if "experiment" in config:
        raise InputError(
            "The experiment's file changes nothing. Start it with `# @package _global_`."
        )
    names = [field.name for field in fields(schema)]  # type: ignore[arg-type]
    if unknown := [key for key in config if key not in names]:
        raise InputError(f"There is no setting {unknown[0]}. {suggestion(unknown[0], names)}")
    try:
        return msgspec.convert(config, schema)
    except msgspec.ValidationError as error:
        raise InputError(
            f"A setting has the wrong kind of value. {error}".replace("$.", "")
        ) from None
