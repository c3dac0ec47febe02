"""What each command does, as functions that return their results and raise their errors."""
