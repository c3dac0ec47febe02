"""Pictures that need no display."""

from pillars.viz.birds_eye import birds_eye

__all__ = ["birds_eye"]
