"""Errors that the command line prints as one message, without a traceback."""

import difflib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any

MALFORMED = (LookupError, TypeError, ValueError)
"""What parsing raises when a file is not as it should be."""


class InputError(ValueError):
    """A file or setting that the user can mend. The message names it and the remedy."""

    @property
    def problems(self) -> list[str]:
        """Every fault, where the message names only the first."""
        return [str(self)]


class InputErrors(InputError):
    """Several faults at once, such as the bad lines of one file."""

    def __str__(self) -> str:
        more = len(self.args) - 1
        hint = f" {more} more: `pillars inspect` lists them." if more else ""
        return self.args[0] + hint

    @property
    def problems(self) -> list[str]:
        return list(self.args)


class RunStopped(RuntimeError):
    """A run ended early: on a signal, on a loss that is not finite, or in a failed job."""

    def __init__(self, message: str, exit_code: int = 1) -> None:
        super().__init__(message)
        self.exit_code = exit_code


@contextmanager
def reported_as(fault: str, *kinds: type[Exception], remedy: str = "") -> Iterator[None]:
    """Turns a library's errors of those `kinds` into one about the user's file."""
    try:
        yield
    except InputError:
        raise
    except kinds as error:
        raise InputError(f"{fault} ({error}). {remedy}".strip()) from None


def imported(key: str, name: str) -> Any:
    """What the import path in a setting names."""
    try:
        return resolve_name(name)
    except (Exception, SystemExit) as error:  # importing a user's module can fail in any way
        raise InputError(f"{key}: {name} cannot be imported: {error!r}") from None


def require_extra(extra: str, user: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        command = f'pip install ".[{extra}]"'
        raise InputError(f"{user} needs the extra `{extra}`. In the Pillars folder, run: {command}")


def suggestion(name: object, known: Collection[str]) -> str:
    """A sentence that offers the nearest of the `known` names, or else lists them."""
    by_lower_case = {choice.lower(): choice for choice in known}
    close = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1)
    if close:
        return f"Did you mean {by_lower_case[close[0]]}?"
    return f"Choose from: {', '.join(known)}."


def some_of(items: Sequence[str], most: int = 3) -> str:
    """The first few items, for a message."""
    return ", ".join([*items[:most], "..."] if len(items) > most else items)


def require_choice(key: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{key}: {value} is not a choice. {suggestion(value, choices)}")


def require_count(key: str, value: object, least: int = 1, most: int = 2**31) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        bounds = f"of at least {least}" if most == 2**31 else f"from {least} to {most}"
        raise InputError(f"{key} must be a whole number {bounds}, not {value}.")


def raise_failures(failures: Sequence[str]) -> None:
    """The first of the inputs that a command skipped, if it skipped any."""
    if failures:
        more = f" ({len(failures) - 1} more failed)" if len(failures) > 1 else ""
        raise InputError(failures[0] + more)
