"""The facts of a sensor."""
