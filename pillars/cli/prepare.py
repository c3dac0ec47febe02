"""`pillars prepare`: what training would check and build first, without the training."""

from pillars.cli.config import Request, checked
from pillars.cli.settings import RunSettings
from pillars.console import say
from pillars.errors import InputError


def run(request: Request) -> None:
    settings = checked(request.compose(), RunSettings)
    if settings.output is not None:
        if request.typed("cache"):
            raise InputError(
                "For `pillars prepare`, output= and cache= are the same thing. Give one."
            )
        settings.cache = settings.output
    data = settings.training_data(settings.task())
    reader = data.evaluation.reader
    say(f"{data.sampler.frames} training and {len(reader)} validation frames are ready.")
    say(f"Train with cache={reader.split.cache}")
