"""Pictures and pages that need no display."""
