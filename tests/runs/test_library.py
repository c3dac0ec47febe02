"""`pillars.train` and `pillars.evaluate`, and Lightning's habits within them."""

import csv
import os
import signal
import sys
from pathlib import Path

import pytest
import pytorch_lightning as pl
import torch
import yaml

import pillars
from pillars.io.curves import read_curves
from pillars.training.progress import ProgressBar
from tests.helpers import QUIET, TINY
from tests.training.test_saving import assert_identical, signalling


def stock(name, **arguments):
    values = "".join(f",{key}:{value}" for key, value in arguments.items())
    return f"+callbacks.stock={{_target_:pytorch_lightning.callbacks.{name}{values}}}"


def steps_of(result):
    return torch.load(result.last_checkpoint, weights_only=True)["global_step"]


def test_it_gives_what_the_commands_give(tiny_run):
    result = pillars.train(*TINY)
    assert_identical(tiny_run, result.folder)
    assert result.scores == pillars.read_scores(tiny_run) and result.scores["frames"] == 5
    assert pillars.evaluate(*TINY, f"checkpoint={result.best_checkpoint}") == result.scores


def test_it_raises_rather_than_exits():
    with pytest.raises(pillars.InputError, match="is not a file"):
        pillars.evaluate("checkpoint=nowhere.ckpt")
    with pytest.raises(pillars.RunStopped, match="resume="):
        pillars.train(*TINY, signalling("SIGINT", 1), "output=run")
    assert steps_of(pillars.train("resume=run")) == 6


def test_an_interrupt_before_training_leaves_ctrl_c_working(monkeypatch):
    handler = signal.getsignal(signal.SIGINT)
    monkeypatch.setattr("pillars.metrics.LidarMetric.score", lambda *_: signal.raise_signal(2))
    with pytest.raises(KeyboardInterrupt):
        pillars.train(*TINY)
    assert signal.getsignal(signal.SIGINT) is handler


@pytest.mark.slow
def test_several_devices_do_not_run_the_calling_program_again(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["a-notebook-kernel"])
    result = pillars.train(*TINY, "trainer.devices=2")
    assert result.scores["frames"] == 5 and "LOCAL_RANK" not in os.environ
    with pytest.raises(pillars.RunStopped, match=r"nowhere\.ckpt is not a file"):
        pillars.evaluate("checkpoint=nowhere.ckpt", "trainer.devices=2", *QUIET)


def test_a_loader_workers_error_keeps_its_message(kitti, monkeypatch):
    def spoilt(*_):
        raise pillars.InputError("A bad frame.")

    monkeypatch.setattr("pillars.datamodules.augmentation.Flip.__call__", spoilt)
    with pytest.raises(pillars.InputError, match=r"^A bad frame\.$"):
        pillars.train(*TINY, "workers=1")


def test_overfitting_repeats_the_same_frames_and_scores_them():
    frozen = ["optimizer=adamw", "optimizer.lr=0", "trainer.max_epochs=3"]
    result = pillars.train(*TINY, *frozen, "trainer.overfit_batches=1")
    assert len(set(read_curves(result.folder)["loss"].values())) == 1
    assert (steps_of(result), result.scores["frames"]) == (3, 4)


def test_a_fast_dev_run_takes_one_step():
    assert steps_of(pillars.train(*TINY, "trainer.fast_dev_run=true")) == 1


def test_early_stopping_ends_a_run_that_no_longer_improves():
    patience = ["callbacks.early_stopping.patience=2", "callbacks.early_stopping.min_delta=1.0"]
    result = pillars.train(*TINY, "trainer.max_epochs=9", "callbacks=early_stopping", *patience)
    assert steps_of(result) == 9 and result.best_checkpoint.is_file()
    with pytest.raises(pillars.InputError, match="Did you mean val/mAP"):
        pillars.train(*TINY, stock("EarlyStopping", monitor="mAP"))


@pytest.mark.parametrize(
    "callback",
    [
        stock("EarlyStopping", monitor="loss"),
        stock("ModelCheckpoint", monitor="val/mAP", mode="max", save_last=True),
        stock("LearningRateMonitor"),
        stock("ModelSummary"),
        stock("Timer"),
        stock("StochasticWeightAveraging", swa_lrs=0.001, swa_epoch_start=2),
    ],
    ids=lambda text: text.split(".")[-1][:14],
)
def test_stock_callbacks_work(callback):
    result = pillars.train(*TINY, "trainer.max_epochs=3", callback)
    assert result.scores == pillars.evaluate(*TINY, f"checkpoint={result.best_checkpoint}")
    assert steps_of(result) == 9 + ("Averaging" in callback)  # its pass for BatchNorm


@pytest.mark.parametrize(("interval", "last_rate"), [("epoch", 0.05), ("step", 0.1 / 32)])
def test_partial_optimisers_and_schedulers(interval, last_rate):
    sgd = ["optimizer._target_=torch.optim.SGD", "optimizer._partial_=true", "optimizer.lr=0.1"]
    halving = ["scheduler._target_=torch.optim.lr_scheduler.ExponentialLR", "scheduler.gamma=0.5"]
    logged = [f"scheduler.interval={interval}", "trainer.log_every_n_steps=1"]
    result = pillars.train(*TINY, *sgd, "+optimizer.momentum=0.9", *halving, *logged)
    with (result.folder / "csv/version_0/metrics.csv").open() as file:
        rates = [float(row["lr"]) for row in csv.DictReader(file) if row["lr"]]
    assert rates[-1] == pytest.approx(last_rate)
    (group,) = torch.load(result.last_checkpoint, weights_only=True)["optimizer_states"][0][
        "param_groups"
    ]
    assert group["momentum"] == 0.9


def test_the_progress_bar_ends_at_max_steps(monkeypatch):
    totals = []

    def note(bar, trainer, _):
        totals.append((bar.total_train_batches, trainer.max_epochs))
        pl.callbacks.RichProgressBar.on_train_epoch_start(bar, trainer, _)

    monkeypatch.setattr(ProgressBar, "on_train_epoch_start", note)
    limits = ["trainer.max_epochs=50", "trainer.max_steps=4", "device_batch_size=2"]
    pillars.train(*TINY, *limits, "trainer.enable_progress_bar=true")
    assert totals == [(6, 2), (2, 2)]


def test_the_built_in_loggers_get_the_settings(tiny_run):
    for logger in ("csv", "tensorboard"):
        logged = yaml.safe_load((tiny_run / logger / "version_0/hparams.yaml").read_text())
        assert logged["encoder"]["channels"] == [8] and logged["seed"] == 0


@pytest.mark.slow
def test_wandb_offline(monkeypatch):
    for name, value in {"MODE": "offline", "ERROR_REPORTING": "false"}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(Path("wandb-home").absolute()))
    wandb = pytest.importorskip("wandb")
    result = pillars.train(*TINY, "logger=wandb", "logger.wandb.offline=true")
    assert wandb.run is None
    wandb.teardown()
    (log,) = result.folder.glob("wandb/offline-run-*/*.wandb")
    assert all(word in log.read_bytes() for word in (b"val/mAP", b"PillarEncoder"))


@pytest.mark.slow
def test_mlflow_in_a_local_database(monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"sqlite:///{tmp_path}/secret.db")
    mlflow = pytest.importorskip("mlflow")
    result = pillars.train(*TINY, "logger=mlflow")
    client = mlflow.MlflowClient(uri)
    (run,) = client.search_runs([client.get_experiment_by_name("pillars").experiment_id])
    assert run.data.params["encoder/channels"] == "[8]" and "val/mAP" in run.data.metrics
    assert "secret" not in (result.folder / "config.yaml").read_text()
