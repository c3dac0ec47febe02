"""`pillars COMMAND --help`, from the comments in the command's config file."""

import re
import shutil
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

import yaml

from pillars.plugins import Source, installed_sources

_LINE = re.compile(r"( *)(- )?(\w+):(.*?)(?: # (.*))?")
_INDENT = 30
_OPTIONS = """Options:
  -m, --multirun              sweep over a,b,c values
  -cd, --config-dir FOLDER    a folder of your own config groups
  -c, --cfg                   print the resulting settings and stop"""


def command_help(command: str, summary: str, config_dir: str | None) -> str:
    """The command's groups and settings, each with its default and its meaning."""
    sources = list(installed_sources())
    if config_dir is not None:
        sources.append(Source("local", Path(config_dir)))
    groups, settings = [], []
    for key, (is_group, default, meaning) in dict(_entries(sources[0].folder, command)).items():
        if is_group:
            groups.append(_row(f"{key}={default}", f"{meaning}: {_options(key, sources)}"))
        else:
            settings.append(_row(f"{key}={default}", meaning))
    parts = [f"usage: pillars {command} [KEY=VALUE ...]", summary[0].upper() + summary[1:] + "."]
    if groups:
        parts.append("\n".join(["Groups, whose own keys --cfg shows:", *groups]))
    if settings:
        parts.append("\n".join(["Settings (??? must be given):", *settings]))
    return "\n\n".join([*parts, _OPTIONS])


def _entries(folder: Path, name: str) -> Iterator[tuple[str, tuple[bool, str, str]]]:
    """Each commented key of a file and of those it builds on -> is it a group, default, comment."""
    text = (folder / f"{name}.yaml").read_text()
    for base in (yaml.safe_load(text) or {}).get("defaults", ()):
        if isinstance(base, str) and base != "_self_":
            yield from _entries(folder, base)
    parent = ""
    for line in filter(None, map(_LINE.fullmatch, text.splitlines())):
        indent, dash, key, value, comment = line.groups()
        parent = parent if indent else key
        if comment and value.strip():
            dotted = f"{parent}.{key}" if indent and not dash else key
            default = re.sub(r"\$\{.*", "...", value.strip()).replace(", ", ",")
            yield dotted, (bool(dash), default, comment)


def _options(group: str, sources: Sequence[Source]) -> str:
    return ", ".join(c.name for source in sources for c in source.choices() if c.group == group)


def _row(setting: str, meaning: str) -> str:
    width = max(min(shutil.get_terminal_size().columns, 120), 60)
    margin = " " * _INDENT
    text = textwrap.fill(meaning, width, initial_indent=margin, subsequent_indent=margin)
    start = f"  {setting}  "
    return start + text[len(start) :] if len(start) <= _INDENT else f"{start.rstrip()}\n{text}"
