"""A run's loggers."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pytorch_lightning.loggers import MLFlowLogger, TensorBoardLogger, WandbLogger

from pillars.config.instantiate import instantiate_all
from pillars.config.nested import TARGET, Config
from pillars.errors import imported, require_extra

_EXTRAS = {WandbLogger: "wandb", MLFlowLogger: "mlflow"}


def build_loggers(config: Config | None, folder: Path) -> list[Any]:
    """A `save_dir` of null becomes the run's folder, and a `name` or `run_name` that folder's."""
    entries = {"": config} if config and TARGET in config else config or {}
    return instantiate_all("logger", {k: _filled(entry, folder) for k, entry in entries.items()})


def close_loggers(loggers: Sequence[Any], settings: Any, scores: Mapping[str, float]) -> None:
    for logger in loggers:
        if isinstance(logger, TensorBoardLogger) and scores:  # its table needs a score to show
            logger.log_hyperparams(dict(settings), {f"best/{k}": v for k, v in scores.items()})
            logger.finalize("success")
        elif isinstance(logger, WandbLogger):  # or the next run in this process would join it
            logger.experiment.finish()


def _filled(entry: Any, folder: Path) -> Any:
    if not (isinstance(entry, dict) and TARGET in entry):
        return entry
    kind = imported("logger", entry[TARGET])
    defaults = {"save_dir": str(folder)}
    if extra := _EXTRAS.get(kind):
        require_extra(extra, f"logger={extra}", extra)
        defaults |= dict.fromkeys(["name", "run_name"], f"{folder.parent.name}/{folder.name}")
    if kind is MLFlowLogger:
        import mlflow

        defaults["tracking_uri"] = mlflow.get_tracking_uri()  # not saved: it may hold a password
    return entry | {key: value for key, value in defaults.items() if entry.get(key, "") is None}
