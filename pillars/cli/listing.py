"""`pillars list`"""

from pillars.config.compose import Request
from pillars.config.instantiate import target_and_arguments
from pillars.config.nested import TARGET
from pillars.console import say
from pillars.errors import InputError
from pillars.interop.published import MODELS
from pillars.plugins import BUILT_IN, Choice, allow_local_imports


def list_choices(request: Request) -> None:
    """Print every option of every group, with where it comes from, and the published models."""
    if request.overrides:
        raise InputError(f"`pillars list` has no setting {request.overrides[0].key}.")
    allow_local_imports(request.config_dir)
    choices = [choice for source in request.sources() for choice in source.choices()]
    width = max(len(f"{choice.group}={choice.name}") for choice in choices)
    for choice in sorted(choices, key=lambda choice: choice.group):
        say(f"{f'{choice.group}={choice.name}':{width}}  {choice.source.name}{_fault(choice)}")
    say("\nPublished models, fetched on first use:")
    for name, model in MODELS.items():
        margin = "\n" + " " * (width + 2)
        facts = [model.source, f"Quoted: {model.score}", f"Licence: {model.licence}", model.url]
        say(f"{f'checkpoint={name}':{width}}  {margin.join(facts)}")


def _fault(choice: Choice) -> str:
    try:
        if choice.source.name != BUILT_IN and (target := choice.target()):
            target_and_arguments(choice.group, {TARGET: target}, ())
    except InputError as error:
        return f"  BROKEN: {error}"
    return ""
