"""The Lightning side: the module, the trainer, schedules, saving and resuming."""
