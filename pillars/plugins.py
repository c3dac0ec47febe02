"""What there is to choose from: the config files of this package and of installed plugins.

A plugin is a package with a `conf/` folder, named by an entry point in the group
`pillars.plugins`. A stage's stable name is that of the config file which names its class, so
code can move without breaking checkpoints.
"""

import sys
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import metadata, resources
from pathlib import Path

import yaml

from pillars.errors import InputError

ENTRY_POINT_GROUP = "pillars.plugins"
BUILT_IN = "built-in"


@dataclass(frozen=True)
class Source:
    """A folder of config groups."""

    name: str
    folder: Path

    def choices(self) -> Iterator["Choice"]:
        for path in sorted(self.folder.glob("*/*.yaml")):
            if not path.name.startswith("_"):
                yield Choice(path.parent.name, path.stem, path, self)


@dataclass(frozen=True)
class Choice:
    group: str
    name: str
    path: Path
    source: Source

    def target(self) -> str | None:
        """The import path of the class that the file itself names, if it does."""
        content = yaml.safe_load(self.path.read_bytes())
        return content.get("_target_") if isinstance(content, dict) else None


@cache
def installed_sources() -> tuple[Source, ...]:
    """This package's folder, then each working plugin's. A broken one is named and left out."""
    sources = [Source(BUILT_IN, Path(str(resources.files("pillars.conf"))))]
    for entry in sorted(metadata.entry_points(group=ENTRY_POINT_GROUP), key=lambda e: e.name):
        try:
            folder = Path(str(resources.files(entry.module))) / "conf"
            if not folder.is_dir():
                raise FileNotFoundError(f"it has no folder {folder}")
            source = Source(f"plugin {entry.name}", folder)
            require_no_clash(source, sources)
            for choice in source.choices():
                choice.target()
        except (Exception, SystemExit) as error:  # importing a plugin can fail in any way
            warnings.warn(f"Plugin {entry.name} is broken and was left out: {error}", stacklevel=1)
        else:
            sources.append(source)
    return tuple(sources)


def require_no_clash(source: Source, others: Sequence[Source]) -> None:
    """Hydra would silently prefer the earlier of two files with one name."""
    taken = {(c.group, c.name): other.name for other in others for c in other.choices()}
    for choice in source.choices():
        if owner := taken.get((choice.group, choice.name)):
            raise InputError(
                f"{choice.path} has the name of another choice ({choice.group}={choice.name},"
                f" {owner}). Rename it."
            )


def installed_targets(group: str) -> dict[str, str]:
    """Stable name -> import path, for the installed classes of a group."""
    choices = [c for source in installed_sources() for c in source.choices() if c.group == group]
    return {choice.name: target for choice in choices if (target := choice.target())}


def allow_local_imports(config_dir: str | Path | None) -> None:
    """Lets `_target_` name modules in or beside a config folder, or in the working folder. They
    come last, so that they cannot shadow an installed package."""
    folders = [] if config_dir is None else [Path(config_dir), Path(config_dir).parent]
    sys.path += [name for name in map(str, [*folders, Path.cwd()]) if name not in sys.path]
