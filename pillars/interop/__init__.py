"""Foreign checkpoints."""
