"""Scripts that run in the official kits' environment, where Pillars is not installed."""
