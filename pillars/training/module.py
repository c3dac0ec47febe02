"""The LightningModule, a thin wrapper around any network."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from torch.nn.modules.batchnorm import _BatchNorm
from torch.optim.lr_scheduler import ReduceLROnPlateau

from pillars.blueprint import Blueprint
from pillars.checkpoint import KEY, describe
from pillars.errors import InputError, require_choice
from pillars.inference.engine import Engine
from pillars.layers.norm import synchronise
from pillars.network import Network
from pillars.structures import Batch, Detections
from pillars.training.momentum import MomentumWarmup
from pillars.training.pace import reads_device
from pillars.training.resume import rewind_loops
from pillars.training.schedules import Schedule

Predictor = Callable[[Batch], list[Detections]]


class DetectionModule(pl.LightningModule):
    """Trains a network on the Trainer's `DetectionData`, and logs its scores under `val/`.

    adapt: with `metric=lidar`, let the head's limits drop no confident box, as `Detector` does.
    predictor: makes what finds a validation batch's boxes. By default that runs in fp32 at any
        training precision, as `pillars evaluate` does.
    sync_batchnorm: let BatchNorm span all processes; or do so if a device has fewer than that
        many frames at a time. Leave the Trainer's own setting off.
    settings: are given to each logger as hyperparameters.
    frozen_batchnorm: the last share of the run, in which BatchNorm keeps to its running statistics.
        Those of a small batch tell a network about its frames, as prediction's never do.
    """

    def __init__(
        self,
        blueprint: Blueprint,
        network: Network,
        schedule: Schedule | None = None,
        seed: int = 0,
        adapt: bool = True,
        predictor: Callable[[Network], Predictor] | None = None,
        sync_batchnorm: bool | int = False,
        settings: Mapping[str, Any] | None = None,
        frozen_batchnorm: float = 0.0,
    ) -> None:
        super().__init__()
        self.network, self.schedule, self.seed = network, schedule, seed
        self.adapt, self.sync_batchnorm, self.settings = adapt, sync_batchnorm, settings
        self.frozen_batchnorm = frozen_batchnorm
        self._make_predictor = predictor
        self.description = describe(blueprint)
        self._norms = [m for m in network.modules() if isinstance(m, _BatchNorm)]
        self._warmup = MomentumWarmup(self._norms)

    @property
    def data(self) -> Any:
        """The Trainer's `DetectionData`."""
        if (data := self.trainer.datamodule) is None:  # type: ignore[attr-defined]
            raise InputError("Give the Trainer datamodule=, from `build_datamodule()`.")
        return data

    def setup(self, stage: str) -> None:
        if self.trainer.world_size > 1 and stage == "fit":
            layout, least = self.data.sampler.layout, self.sync_batchnorm
            if least is True or layout.size < least * layout.processes * layout.passes:
                synchronise(self.network)

    def on_fit_start(self) -> None:
        for logger in self.loggers if self.settings else ():
            logger.log_hyperparams(dict(self.settings or {}))

    def configure_optimizers(self) -> Any:
        assert self.schedule is not None
        optimizer, scheduler = self.schedule(self.parameters(), max(self.data.total_steps, 1))
        # Lightning refuses to clip gradients for a fused optimiser that would unscale them itself.
        optimizer._step_supports_amp_scaling = False  # type: ignore[attr-defined]
        if scheduler is None:
            return optimizer
        stepping = {"scheduler": scheduler, "interval": getattr(self.schedule, "interval", "step")}
        if isinstance(scheduler, ReduceLROnPlateau):
            score = f"val/{self.data.evaluation.metric.headline}"
            stepping |= {"monitor": score if scheduler.mode == "max" else "loss", "strict": False}
        return {"optimizer": optimizer, "lr_scheduler": stepping}

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        # For layers such as dropout: a resumed run then draws what an unbroken one would.
        key = [self.seed, self.current_epoch, batch_idx, self.global_rank]
        torch.manual_seed(int(np.random.SeedSequence(key).generate_state(1)[0]))
        share = self.frozen_batchnorm
        if share and self.global_step >= (1 - share) * max(self.data.total_steps, 1):
            for norm in self._norms:
                norm.eval()

    def training_step(self, batch: Batch, batch_idx: int) -> dict[str, Any]:
        self._warmup.before_pass(self.global_step * self.trainer.accumulate_grad_batches)
        terms = self.network.loss(self.network.outputs(batch), batch)
        loss = torch.stack(list(terms.values())).sum()
        self.log("loss", loss, on_epoch=True, batch_size=len(batch))
        self.log_dict({f"loss/{name}": term for name, term in terms.items()}, batch_size=len(batch))
        if self.global_step == 0 or reads_device(self.trainer, self.global_step + 1):
            self.log("lr", self.trainer.optimizers[0].param_groups[0]["lr"])
            self.trainer.progress_bar_metrics["loss"] = loss.item()
        layout = self.data.sampler.layout
        detached = {name: term.detach() for name, term in terms.items()}
        return {"loss": loss * layout.weight(batch_idx % layout.passes), "terms": detached}

    def on_after_backward(self) -> None:
        self._warmup.after_pass()

    def on_validation_epoch_start(self) -> None:
        if self._make_predictor is not None:
            self._predict = self._make_predictor(self.network)
            return
        keep_confident = self.adapt and not self.data.evaluation.is_benchmark
        engine = Engine(self.network, keep_confident=keep_confident)
        self._predict = lambda batch: engine(batch.points, batch.point_frames, len(batch))

    def validation_step(self, batch: Batch, batch_idx: int) -> Any:
        found = self._predict(batch)
        for index, detections in zip(batch.indices, found, strict=True):
            self.data.evaluation.add(index, detections)
        return found

    def on_validation_epoch_end(self) -> None:
        del self._predict
        scores = self.data.evaluation.finish()
        if self.trainer.sanity_checking:
            return
        logged = {f"val/{key}": float(value) for key, value in scores.items()}
        self.log_dict(logged)
        for callback in self.trainer.early_stopping_callbacks + self.trainer.checkpoint_callbacks:
            name = getattr(callback, "monitor", None) or ""
            if name.startswith("val") or name in scores:
                known = [*logged, *self.trainer.callback_metrics]
                require_choice(f"{type(callback).__name__}'s monitor", name, known)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[KEY] = self.description

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        sampler = self.data.sampler
        rewind_loops(checkpoint, sampler.steps_per_epoch, sampler.layout.passes)
