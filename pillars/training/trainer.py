"""Lightning's Trainer, set up so that its checkpoints are whole and safe to load."""

import logging
import signal
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.plugins import TorchCheckpointIO
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities.warnings import PossibleUserWarning

from pillars.checkpoint import read_checkpoint, write_checkpoint
from pillars.cpu.allocator import keep_freed_memory
from pillars.device import reporting_memory
from pillars.distributed import is_rank_zero, on_rank_zero
from pillars.errors import InputError, require_choice
from pillars.training.hardware import Hardware
from pillars.training.progress import ProgressBar

_TIMEOUT = timedelta(hours=2)  # the others wait while rank 0 scores and writes results
_UNUSED = "ddp_find_unused_parameters_true"
_RESERVED = {
    "accumulate_grad_batches": "It follows from batch_size and device_batch_size.",
    "callbacks": "Use the group callbacks=.",
    "default_root_dir": "Use output=.",
    "enable_checkpointing": "Use save_every_minutes= and save_every_steps=.",
    "logger": "Use the group logger=.",
    "plugins": "Pillars brings its own.",
    "use_distributed_sampler": "Pillars brings its own samplers.",
}


def build_trainer(
    settings: Mapping[str, Any],
    folder: Path,
    callbacks: Sequence[pl.Callback],
    loggers: Sequence[Any] = (),
) -> pl.Trainer:
    """`settings` are the Trainer's own arguments."""
    for key, remedy in _RESERVED.items():
        if key in settings:
            raise InputError(f"trainer.{key} cannot be set. {remedy}")
    _quieten_lightning()
    hardware, arguments = Hardware.of(settings), dict(settings)
    if hardware.accelerator == "cpu":
        keep_freed_memory()
    if hardware.accelerator == "cuda" and not arguments.get("deterministic"):
        arguments.setdefault("benchmark", True)  # the maps' shapes are fixed
    if arguments["precision"] == "auto":
        arguments["precision"] = hardware.fastest_precision()
    if arguments["precision"] in ("16-true", "bf16-true", "64", 64, "64-true"):
        raise InputError(
            "trainer.precision must be auto, 32, bf16-mixed or 16-mixed: geometry is fp32."
        )
    plugins: list[Any] = [_SafeCheckpoints(), hardware.environment()]
    del arguments["sync_batchnorm"]  # the module does that itself
    strategy = arguments.pop("strategy", "auto")
    require_choice("trainer.strategy", strategy, ("auto", "ddp", _UNUSED))
    if hardware.processes > 1:
        arguments["strategy"] = _DDP(timeout=_TIMEOUT, find_unused_parameters=strategy == _UNUSED)
    arguments |= {"accelerator": hardware.accelerator}
    own_bar = any(isinstance(callback, pl.callbacks.ProgressBar) for callback in callbacks)
    if arguments.get("enable_progress_bar") is not False and not own_bar:
        callbacks = [*callbacks, ProgressBar()]
    return pl.Trainer(
        **arguments,
        callbacks=list(callbacks),
        logger=list(loggers) or False,
        plugins=plugins,
        default_root_dir=folder,
        use_distributed_sampler=False,
        enable_checkpointing=any(isinstance(c, pl.callbacks.Checkpoint) for c in callbacks),
    )


@contextmanager
def interruptible() -> Iterator[None]:
    """On Ctrl-C, Lightning turns that key off and exits. This raises the interrupt instead. It also
    explains a GPU that is out of memory."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        with reporting_memory("Lower device_batch_size; the optimiser's batch stays the same."):
            yield
    except SystemExit as leaving:
        if not isinstance(leaving.__context__, KeyboardInterrupt):
            raise
        signal.signal(signal.SIGINT, handler)
        raise KeyboardInterrupt from None


class _SafeCheckpoints(TorchCheckpointIO):
    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        write_checkpoint(checkpoint, Path(path))

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        return read_checkpoint(path)


class _DDP(DDPStrategy):
    def save_checkpoint(
        self, checkpoint: dict[str, Any], filepath: Any, storage_options: Any = None
    ) -> None:
        """A failed write stops every process, rather than leaving the others at a barrier."""
        on_rank_zero(lambda: self.checkpoint_io.save_checkpoint(checkpoint, filepath))


def _quieten_lightning() -> None:
    """Its advice is about samplers, workers and logging that are set up deliberately here."""
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING if is_rank_zero() else logging.ERROR)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    warnings.filterwarnings("ignore", message=".*WeightAveraging callback, but loading")
    warnings.filterwarnings("ignore", message=".*LeafSpec")
