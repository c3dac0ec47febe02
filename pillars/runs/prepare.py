"""What training would check and build first, without the training."""

from pillars.config.settings import RunSettings
from pillars.console import say


def prepare(settings: RunSettings) -> None:
    """Check both splits and build their caches, in `output` if that is set."""
    settings.cache = settings.output or settings.cache
    data = settings.build_datamodule()
    reader = data.evaluation.reader
    say(f"{data.sampler.frames} training and {len(reader)} validation frames are ready.")
    say(f"Train with cache={reader.split.cache}")
