"""Hydra's composition, over the built-in config folder and those of plugins and users."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import hydra
from hydra.core.global_hydra import GlobalHydra
from omegaconf import OmegaConf

from pillars.config.nested import Config
from pillars.config.overrides import quoted
from pillars.plugins import Source


@dataclass(frozen=True)
class Composed:
    """A command's settings, with their interpolations still unresolved."""

    config: Config
    choices: dict[str, Any]  # the option that each group has


@contextmanager
def initialised_hydra() -> Iterator[None]:
    """A Hydra of our own. That of a program which calls Pillars is put back afterwards."""
    outer = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with hydra.initialize_config_module("pillars.conf", "pillars", version_base="1.3"):
            yield
    finally:
        if outer is not None:
            GlobalHydra.instance().initialize(outer)


def search_path(sources: Sequence[Source]) -> str:
    """The override that adds all but the first, built-in folder."""
    folders = (quoted(f"file://{source.folder}") for source in sources[1:])
    return f"hydra.searchpath=[{','.join(folders)}]"


def compose(command: str, overrides: Sequence[str], sources: Sequence[Source]) -> Composed:
    with initialised_hydra():
        composed = hydra.compose(command, [*overrides, search_path(sources)], True)
    config: Any = OmegaConf.to_container(composed)
    return Composed(config, config.pop("hydra")["runtime"]["choices"])
