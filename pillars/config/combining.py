"""Where config files meet a choice that they were not written for."""

import inspect
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

import yaml

from pillars.config.hydra_api import Composed
from pillars.config.nested import TARGET, Config, assign, dotted_keys, leaf_keys, lookup, remove
from pillars.config.overrides import Override
from pillars.errors import imported
from pillars.plugins import Source

Compose = Callable[[Sequence[str]], Composed]

_STAGES = ("encoder", "backbone", "head")
_SWAPPABLE = (*_STAGES, "assigner", "class_loss", "box_loss", "augmentation", "optimizer")


def with_inherited_recipes(
    compose: Compose, overrides: Sequence[Override], sources: Sequence[Source]
) -> Composed:
    """A stage whose file builds on another's takes that one's recipe, if it has none of its own.
    The keys that its own file sets still win over the recipe."""
    texts = [override.text for override in overrides]
    plain = compose(texts)
    recipes, own_keys = [], []
    for stage in _STAGES:
        choice, recipe = plain.choices.get(stage), plain.choices.get(f"recipe/{stage}")
        if not (choice and recipe and recipe.endswith(f"_{choice}")):
            continue
        keys: list[str] = []
        for name, content in _lineage(stage, choice, sources):
            inherited = recipe.removesuffix(choice) + name
            if _read(f"recipe/{stage}", inherited, sources) is not None:
                if name != choice:
                    recipes.append(f"recipe/{stage}={inherited}")
                    own_keys += keys
                break
            keys += leaf_keys(content, f"{stage}.")
    if not recipes:
        return plain
    config = compose([*texts, *recipes]).config
    for key in set(own_keys) & set(dotted_keys(plain.config)) & set(dotted_keys(config)):
        assign(config, key, lookup(plain.config, key))
    return Composed(config, plain.choices)


def drop_experiment_keys(
    composed: Composed, compose: Compose, overrides: Sequence[Override]
) -> None:
    """Where the command line replaces one of an experiment's choices, leave out the experiment's
    settings that the new choice does not have."""
    typed = [override.key for override in overrides]
    experiment = composed.choices.get("experiment")
    if experiment is None or not set(typed) & set(_SWAPPABLE):
        return
    kept = [o.text for o in overrides if o.key in ("experiment", "dataset")]
    theirs = compose(kept).choices
    for group in _SWAPPABLE:
        choice = composed.choices.get(group)
        if choice is None or choice == theirs.get(group):
            continue
        known = compose([f"{group}={choice}"]).config.get(group) or {}
        unused = _unknown_keys(composed.config.get(group) or {}, known, f"{group}.")
        if dropped := _drop_untyped(composed.config, list(unused), typed):
            warnings.warn(
                f"{group}={choice} does not use these settings of experiment={experiment}:"
                f" {', '.join(dropped)}",
                stacklevel=1,
            )


def drop_replaced_class_keys(config: Config, overrides: Sequence[Override]) -> None:
    """Where the command line replaces a `_target_`, leave out the old class's arguments."""
    typed = [override.key for override in overrides]
    for parent, _, leaf in (key.rpartition(".") for key in typed):
        entry = lookup(config, parent)
        # A dataset's config holds more than its reader's arguments.
        if leaf != TARGET or parent == "dataset" or not isinstance(entry, dict) or len(entry) < 2:
            continue
        parameters = inspect.signature(imported(parent, entry[TARGET])).parameters
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
            unknown = [name for name in entry if name not in parameters and name[0] != "_"]
            _drop_untyped(config, [f"{parent}.{name}" for name in unknown], typed)


def _lineage(group: str, name: str, sources: Sequence[Source]) -> Iterator[tuple[str, Config]]:
    """An option's name and own keys, then those of the option that it builds on, and so on."""
    while (content := _read(group, name, sources)) is not None:
        entries = content.pop("defaults", ())
        yield name, content
        if not (bases := [e for e in entries if isinstance(e, str) and e != "_self_"]):
            return
        name = bases[-1].removeprefix(f"/{group}/")


def _read(group: str, name: str, sources: Sequence[Source]) -> Config | None:
    for source in sources:
        if (path := source.folder / group / f"{name}.yaml").is_file():
            return yaml.safe_load(path.read_bytes()) or {}
    return None


def _unknown_keys(config: Mapping, known: Mapping, prefix: str) -> Iterator[str]:
    for key, value in config.items():
        if key not in known:
            yield f"{prefix}{key}"
        elif isinstance(value, dict) and isinstance(known[key], dict):
            yield from _unknown_keys(value, known[key], f"{prefix}{key}.")


def _drop_untyped(config: Config, keys: Sequence[str], typed: Collection[str]) -> list[str]:
    dropped = [key for key in keys if not any(f"{t}.".startswith(f"{key}.") for t in typed)]
    for key in dropped:
        remove(config, key)
    return dropped
