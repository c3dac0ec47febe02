"""Putting Lightning's counters where the optimiser's step count says that they are."""

from typing import Any


def rewind_loops(checkpoint: dict[str, Any], steps_per_epoch: int, passes: int) -> None:
    """Rewrite a checkpoint's loop state as it stands between two optimiser steps.

    Lightning's own state depends on which hook saved it, and on the number of accumulated passes,
    which changes with the number of devices. The step count depends on neither.
    """
    steps = checkpoint["global_step"]
    epoch, step = divmod(steps, steps_per_epoch)
    loops = checkpoint["loops"]["fit_loop"]
    counters = {
        "epoch_progress": (epoch, epoch),
        "epoch_loop.batch_progress": (steps * passes, step * passes),
        "epoch_loop.val_loop.batch_progress": (0, 0),
    }
    for name, (total, current) in counters.items():
        progress = loops[name]
        progress["total"] = dict.fromkeys(progress["total"], total)
        progress["current"] = dict.fromkeys(progress["current"], current)
        if "is_last_batch" in progress:
            progress["is_last_batch"] = False
    loops["epoch_loop.state_dict"]["_batches_that_stepped"] = steps
    checkpoint["epoch"] = epoch
