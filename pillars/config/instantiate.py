"""Objects from `_target_` configs.

Hydra's `instantiate` would evaluate `${...}` in values that are already resolved, such as a user's
paths and class names, and would not name a misspelt key.
"""

import inspect
import typing
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import msgspec

from pillars.config.nested import PARTIAL, TARGET
from pillars.errors import InputError, imported, suggestion


def instantiate(key: str, config: Mapping[str, Any], **supplied: Any) -> Any:
    """Build the config at `key`. `supplied` are the arguments that Pillars itself passes."""
    kind, arguments = target_and_arguments(key, config, supplied)
    for name, value in arguments.items():
        if isinstance(value, dict) and TARGET in value:
            arguments[name] = instantiate(f"{key}.{name}", value)
    if config.get(PARTIAL):
        return partial(kind, **arguments, **supplied)
    with blaming(key):
        return kind(**arguments, **supplied)


def instantiate_all(key: str, config: Mapping[str, Any] | None) -> list[Any]:
    """A group of named entries, in order. An entry set to null is left out."""
    if config and TARGET in config:
        return [instantiate(key, config)]
    entries = (config or {}).items()
    return [instantiate(f"{key}.{name}", entry) for name, entry in entries if entry is not None]


def target_and_arguments(
    key: str, config: Mapping[str, Any], supplied: Collection[str]
) -> tuple[Any, dict[str, Any]]:
    """The class that a config names, and its checked arguments."""
    if not isinstance(config, dict) or TARGET not in config:
        raise InputError(f"{key} has no {TARGET}. Is the key misspelt?")
    kind = imported(key, config[TARGET])
    arguments = {name: value for name, value in config.items() if name not in (TARGET, PARTIAL)}
    check_arguments(key, kind, arguments, supplied)
    return kind, arguments


def check_arguments(
    key: str, kind: Callable[..., Any], arguments: Mapping[str, Any], supplied: Collection[str] = ()
) -> None:
    """Refuse an argument that `kind` does not take, or whose value has the wrong type."""
    parameters = inspect.signature(kind).parameters
    known = [name for name in parameters if name not in supplied]
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    for name, value in arguments.items():
        if name not in known and not takes_any:
            raise InputError(f"There is no setting {key}.{name}. {suggestion(name, known)}")
        if name in known and _is_plain(hint := parameters[name].annotation):
            try:
                with suppress(TypeError):  # a union that msgspec cannot tell apart
                    msgspec.convert(value, hint)
            except msgspec.ValidationError as error:
                raise InputError(
                    f"{key}.{name}={value} is the wrong kind of value. {error}"
                ) from None


@contextmanager
def blaming(key: str) -> Iterator[None]:
    """Reports a constructor's complaint as a fault in the settings at `key`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        # Imported only now, since scoring saved results does without Lightning.
        from lightning_fabric.utilities.exceptions import MisconfigurationException

        if not isinstance(error, MisconfigurationException | TypeError | ValueError):
            raise
        raise InputError(f"Check the settings of {key}: {error}") from None


def _is_plain(hint: Any) -> bool:
    """Whether an annotation is made only of what YAML can hold."""
    if parts := typing.get_args(hint):
        return all(map(_is_plain, parts))
    return hint in (bool, int, float, str, type(None))
