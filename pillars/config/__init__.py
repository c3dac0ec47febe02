"""From Hydra overrides to checked settings, and from those to objects."""
