# Pillars' own metrics.
{}
