"""From a command's overrides to plain settings."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import yaml
from hydra.errors import ConfigCompositionException, HydraException, MissingConfigException
from omegaconf import OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from pillars.config import combining, hydra_api
from pillars.config.nested import Config, assign, dotted_keys, lookup
from pillars.config.overrides import PATH_KEYS, Override
from pillars.config.parsing import parse_settings
from pillars.errors import InputError, suggestion
from pillars.io.files import PathLike, absolute
from pillars.plugins import Source, allow_local_imports, installed_sources, require_no_clash


@dataclass(frozen=True)
class Request:
    """A command with its overrides."""

    command: str
    overrides: Sequence[Override]
    config_dir: Path | None
    config_name: str | None = None  # its file in conf/, if that is not named for the command

    @classmethod
    def of(
        cls,
        command: str,
        arguments: Sequence[str],
        config_dir: PathLike | None = None,
        sweep: bool = False,
    ) -> Self:
        """`arguments` are KEY=VALUE texts. In a `sweep`, a value may be several with commas."""
        if wrong := [argument for argument in arguments if not isinstance(argument, str)]:
            raise InputError(f'Give each setting as a text such as "seed=1", not {wrong[0]!r}.')
        overrides = [Override.of(argument, sweep) for argument in arguments]
        config_dir = config_dir or cls(command, overrides, None).typed("config_dir")
        folder = None if config_dir is None else absolute(config_dir)
        if folder is not None and not folder.is_dir():
            raise InputError(f"The config folder {folder} does not exist.")
        if not sweep and (several := [o.text for o in overrides if o.parsed.is_sweep_override()]):
            raise InputError(
                f"{several[0].lstrip('+')} has several values. For a sweep add -m; for a list use"
                " [a,b]."
            )
        return cls(command, [o for o in overrides if o.key != "config_dir"], folder)

    def typed(self, key: str) -> Any:
        """The value that the command line gives a key, or None."""
        return next((o.plain for o in reversed(self.overrides) if o.key == key), None)

    def sources(self) -> list[Source]:
        """The config folders: the built-in one, those of plugins, and the user's."""
        sources = list(installed_sources())
        if self.config_dir is not None:
            local = Source(f"folder {self.config_dir}", self.config_dir)
            require_no_clash(local, sources)
            sources.append(local)
        return sources

    def settings[T](self, schema: type[T]) -> T:
        """The settings as the command's dataclass."""
        return parse_settings(self.compose(), schema)

    def compose(self) -> Config:
        """Plain values, with absolute paths so that a saved config works from any folder."""
        config = self._resolved(throw_on_missing=True)
        if "config_dir" in config and self.config_dir is not None:
            config["config_dir"] = str(self.config_dir)
        for key in PATH_KEYS:
            if (path := lookup(config, key)) is not None and not self._is_a_name(key, path):
                assign(config, key, str(absolute(path)))
        return config

    def as_yaml(self) -> str:
        return OmegaConf.to_yaml(self._resolved(throw_on_missing=False))

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turns the errors of Hydra, OmegaConf and YAML into one short message."""
        try:
            yield
        except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
            raise InputError(self._explain(error)) from None

    def _is_a_name(self, key: str, value: object) -> bool:
        """Whether a value is no path: a published model's name, or a source of poses."""
        if key == "poses":
            return value in ("fixed", "scans")
        takes_names = key in ("checkpoint", "weights") and self.command != "import"
        if not (takes_names and isinstance(value, str) and re.fullmatch(r"[\w-]+", value)):
            return False
        return not Path(value).is_file()

    def _resolved(self, throw_on_missing: bool) -> Config:
        allow_local_imports(self.config_dir)
        with self.explaining():
            composed = combining.with_inherited_recipes(
                self._compose, self.overrides, self.sources()
            )
            combining.drop_experiment_keys(composed, self._compose, self.overrides)
            combining.drop_replaced_class_keys(composed.config, self.overrides)
            config: Any = OmegaConf.to_container(
                OmegaConf.create(composed.config), resolve=True, throw_on_missing=throw_on_missing
            )
        return config

    def _compose(self, texts: Sequence[str]) -> hydra_api.Composed:
        return hydra_api.compose(self.config_name or self.command, texts, self.sources())

    def _explain(self, error: Exception) -> str:
        if isinstance(error, MissingMandatoryValue):
            return f"`pillars {self.command}` needs {error.full_key}=..."
        if isinstance(error, MissingConfigException) and error.missing_cfg_file:
            group, _, name = error.missing_cfg_file.rpartition("/")
            hint = suggestion(name, error.options or [])
            if group == "hydra/launcher":
                hint += " Launchers come with the extras `joblib` and `submitit`."
            return f"There is no {group}={name}. {hint}"
        if isinstance(error, ConfigCompositionException) and (fault := self._faulty_override()):
            return fault
        return " ".join(str(error).strip().split("\n\n")[0].split())

    def _faulty_override(self) -> str | None:
        """What is wrong with the first override that does not fit the chosen groups, if any."""
        groups = {choice.group for source in self.sources() for choice in source.choices()}
        plain = self._compose([])
        used = [*plain.choices, *plain.config]
        choices = []
        for override in (o for o in self.overrides if o.key in groups):
            if override.key not in used:
                return f"`pillars {self.command}` does not use the group {override.key}."
            if override.parsed.is_add() and override.key not in ("callbacks", "logger"):
                return f"{override.key} is already chosen. Leave out the +."
            if not override.parsed.is_sweep_override():
                choices.append(override.text)
        try:
            composed = self._compose(choices)
        except HydraException:  # the fault is in a file
            return None
        known = [*dotted_keys(composed.config), *groups]
        for override in self.overrides:
            parsed, key = override.parsed, override.key
            if key in known or key.startswith("hydra") or parsed.is_add() or parsed.is_force_add():
                continue
            if key == "dataset.root":
                return (
                    f"There is no setting {key}. Choose a dataset with files, as in dataset=kitti."
                )
            group = key.partition(".")[0]
            within = f" with {group}={self.typed(group)}" if self.typed(group) else ""
            return f"There is no setting {key}{within}. {suggestion(key, known)}"
        return None
