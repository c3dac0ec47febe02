"""From a command line to plain, checked settings."""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

import msgspec
import yaml
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from pillars.catalog import Source, installed_sources, require_no_clash
from pillars.cli.overrides import PATH_KEYS, Override
from pillars.errors import InputError, suggestion
from pillars.io.files import absolute
from pillars.nested import Config, assign, dotted_keys, lookup


@dataclass(frozen=True)
class Request:
    """A command with its overrides."""

    command: str
    overrides: Sequence[Override]
    config_dir: Path | None

    @classmethod
    def of(
        cls,
        command: str,
        arguments: Sequence[str],
        config_dir: str | None = None,
        sweep: bool = False,
    ) -> Self:
        derived = ("dataset.facts", "dataset.scaling") * ("dataset=folder" in arguments)
        overrides = [Override.of(argument, sweep, derived) for argument in arguments]
        config_dir = config_dir or cls(command, overrides, None).typed("config_dir")
        folder = None if config_dir is None else absolute(config_dir)
        if folder is not None and not folder.is_dir():
            raise InputError(f"The config folder {folder} does not exist.")
        return cls(command, [o for o in overrides if o.key != "config_dir"], folder)

    def typed(self, key: str) -> Any:
        """The value that the command line gives a key, or None."""
        return next((o.plain for o in reversed(self.overrides) if o.key == key), None)

    def sources(self) -> list[Source]:
        sources = list(installed_sources())
        if self.config_dir is not None:
            local = Source(f"folder {self.config_dir}", self.config_dir)
            require_no_clash(local, sources)
            sources.append(local)
        return sources

    @contextmanager
    def hydra(self) -> Iterator[Hydra]:
        """Hydra over all the config folders, with its errors turned into short messages."""
        search_path = create_config_search_path("pkg://pillars.conf")
        for source in self.sources()[1:]:
            search_path.prepend(source.name, f"file://{source.folder}", SearchPathQuery("schema"))
        GlobalHydra.instance().clear()
        try:
            yield Hydra.create_main_hydra2("pillars", search_path)
        except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
            raise InputError(self._explain(error)) from None
        finally:
            GlobalHydra.instance().clear()

    def compose(self) -> Config:
        with self.hydra() as hydra:
            return self.resolve(self._compose(hydra))

    def resolve(self, composed: DictConfig) -> Config:
        """Plain values, with absolute paths so that a saved config works from any folder."""
        config: Any = OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)
        if "config_dir" in config and self.config_dir is not None:
            config["config_dir"] = str(self.config_dir)
        for key in PATH_KEYS:
            if (path := lookup(config, key)) is not None:
                assign(config, key, str(absolute(path)))
        return config

    def as_yaml(self) -> str:
        with self.hydra() as hydra:
            return OmegaConf.to_yaml(self._compose(hydra), resolve=True)

    def _compose(self, hydra: Hydra) -> DictConfig:
        texts = [override.text for override in self.overrides]
        composed = hydra.compose_config(self.command, texts, RunMode.RUN, from_shell=True)
        return OmegaConf.masked_copy(composed, [str(key) for key in composed if key != "hydra"])

    def _explain(self, error: Exception) -> str:
        text = str(error).strip()
        if isinstance(error, MissingMandatoryValue):
            return f"`pillars {self.command}` needs {error.full_key}=..."
        if isinstance(error, MissingConfigException) and error.missing_cfg_file:
            group, _, name = error.missing_cfg_file.rpartition("/")
            hint = suggestion(name, error.options or [])
            if group == "hydra/launcher":
                hint += " Launchers come with the extras `joblib` and `submitit`."
            return f"There is no {group}={name}. {hint}"
        if unknown := re.match(r"Could not override '([^']+)'", text):
            return f"There is no setting {unknown[1]}. {self._suggest(unknown[1])}"
        if twice := re.match(r"(\w+) appears more than once|Multiple values for (\w+)", text):
            group = twice[1] or twice[2]
            return f"{group} is already chosen. Leave out the +."
        if ambiguous := re.match(r"Ambiguous value for argument '(.+)'", text):
            return f"{ambiguous[1]} has several values. For a sweep add -m; for a list use [a,b]."
        return " ".join(text.split("\n\n")[0].split())

    def _suggest(self, key: str) -> str:
        GlobalHydra.instance().clear()
        groups = {choice.group for source in self.sources() for choice in source.choices()}
        choices = [o for o in self.overrides if o.key in groups and "," not in o.text]
        if key in [o.key for o in choices]:
            return f"`pillars {self.command}` does not use that group."
        known = list(dotted_keys(yaml.safe_load(replace(self, overrides=choices).as_yaml())))
        if key == "dataset.root":
            return "Choose a dataset that has files, as in dataset=kitti."
        return suggestion(key, [*known, *groups])


def checked[T](config: Mapping[str, Any], schema: type[T]) -> T:
    """A command's settings as its dataclass."""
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


def allow_local_imports(config_dir: str | Path | None) -> None:
    """Lets `_target_` name modules in or beside a config folder, or in the working folder. They
    come last, so that they cannot shadow an installed package."""
    folders = [] if config_dir is None else [Path(config_dir), Path(config_dir).parent]
    sys.path += [name for name in map(str, [*folders, Path.cwd()]) if name not in sys.path]
