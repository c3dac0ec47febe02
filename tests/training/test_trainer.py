"""DDP, with real processes over gloo."""

from types import SimpleNamespace

import pytest
import torch

from pillars import load_settings, read_scores
from tests.helpers import QUIET, TINY, finish, free_port, start, weights_in

# Plain gradient descent: Adam would blow the rounding noise of a zero gradient up to a step.
SHORT = [*TINY, "optimizer.lr=1e-3", "optimizer._target_=tests.training.test_trainer.plain_descent"]


def plain_descent(lr, **_):
    def schedule(parameters, steps):
        optimiser = torch.optim.SGD(parameters, lr)
        return optimiser, torch.optim.lr_scheduler.ConstantLR(optimiser, 1.0)

    return schedule


def disagreement(first, second, settings=()):
    """How far apart two runs end, as a share of the way that their weights have moved."""
    torch.manual_seed(0)
    initial = dict(load_settings(*SHORT, *settings).blueprint().build().named_parameters("network"))
    start, a, b = (
        torch.cat([weights[name].flatten() for name in initial])
        for weights in (initial, weights_in(first), weights_in(second))
    )
    return ((a - b).norm() / (a - start).norm()).item()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("devices", "settings"),
    [
        (2, []),
        (3, ["head=center"]),
        (
            2,
            [
                "batch_size=5",
                "device_batch_size=5",
                "head.normalise=batch",
                "encoder.max_points=4",
                "encoder.padded_slots=true",
                "callbacks=averaging",
            ],
        ),
        (2, ["batch_size=2", "+augmentation.empty._target_=tests.faults.EmptyMostFrames"]),
    ],
    ids=["even", "uneven", "padded slots and averaging", "ranks with nothing"],
)
def test_several_processes_take_the_steps_of_one(run, devices, settings):
    run("train", *SHORT, *settings, "output=one")
    finish(start("train", *SHORT, *settings, f"trainer.devices={devices}", "output=several"))
    assert disagreement("one", "several", settings) < 0.005


@pytest.mark.slow
def test_that_comparison_notices_unsynchronised_norms(run):
    run("train", *SHORT, "output=one")
    finish(
        start("train", *SHORT, "trainer.devices=2", "trainer.sync_batchnorm=false", "output=two")
    )
    assert disagreement("one", "two") > 0.05


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["torchrun", "slurm"])
def test_two_nodes_on_loopback(run, tmp_path, launcher):
    run("train", *SHORT, "output=one")
    port, arguments = free_port(), ["train", *SHORT, "trainer.num_nodes=2"]
    if launcher == "torchrun":
        torchrun = [
            "-m",
            "torch.distributed.run",
            "--nnodes=2",
            "--master-addr=127.0.0.1",
            f"--master-port={port}",
        ]
        nodes = [
            start(*arguments, launcher=[*torchrun, f"--node-rank={n}", "-m", "pillars"])
            for n in "01"
        ]
    else:
        job = {
            "SLURM_JOB_ID": "7",
            "SLURM_NTASKS": "2",
            "SLURM_LOCALID": "0",
            "SLURM_JOB_NAME": "pillars",
        }
        job |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
        nodes = [start(*arguments, **job, SLURM_PROCID=n, SLURM_NODEID=n) for n in "01"]
    assert ["Best checkpoint" in finish(node) for node in nodes] == [True, False]
    (folder,) = (tmp_path / "outputs").iterdir()
    assert disagreement("one", folder) < 0.005


@pytest.mark.slow
@pytest.mark.parametrize(("frames", "devices"), [(5, 2), (5, 3), (1, 2)])
def test_scores_do_not_depend_on_the_number_of_processes(run, tiny_run, tmp_path, frames, devices):
    common = [
        "evaluate",
        f"checkpoint={tiny_run / 'checkpoints/best.ckpt'}",
        f"dataset.val_scenes={frames}",
        *QUIET,
    ]
    run(*common, "output=one")
    finish(start(*common, f"trainer.devices={devices}", "output=several"))
    assert read_scores("one") == read_scores("several") and read_scores("one")["frames"] == frames
    assert (tmp_path / "one/boxes.json").read_bytes() == (
        tmp_path / "several/boxes.json"
    ).read_bytes()


def test_a_task_count_that_disagrees_is_refused_at_once(refused, monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "4")
    assert "SLURM starts 4 processes" in refused("train", *TINY, "trainer.devices=2")


@pytest.mark.slow
@pytest.mark.parametrize("devices", [1, 2])
def test_a_compiled_run_compiles_once_and_takes_the_plain_ones_steps(run, devices):
    twelve = [
        *SHORT,
        "trainer.max_epochs=6",
        "dataset.train_scenes=8",
        "trainer.check_val_every_n_epoch=6",
    ]
    run("train", *twelve, "output=plain")
    watch = "+callbacks.watch._target_=tests.faults.RefuseRecompiling"
    printed = finish(
        start(
            "train", *twelve, "compile=true", watch, f"trainer.devices={devices}", "output=compiled"
        )
    )
    assert "12 steps" in printed and disagreement("plain", "compiled") < 0.01
    plain, compiled = weights_in("plain"), weights_in("compiled")
    for name in (name for name in plain if "running" in name):
        torch.testing.assert_close(compiled[name], plain[name], rtol=0.01, atol=1e-3)


@pytest.mark.parametrize(
    ("settings", "synchronised"),
    [
        (["batch_size=8"], False),
        (["batch_size=6"], True),
        (["batch_size=8", "device_batch_size=2"], True),
        (["batch_size=8", "trainer.sync_batchnorm=true"], True),
        (["batch_size=2", "trainer.sync_batchnorm=false"], False),
    ],
)
def test_batchnorm_is_synchronised_only_if_asked_or_a_devices_batch_is_small(
    settings, synchronised
):
    settings = load_settings(*TINY, "trainer.devices=2", *settings)
    data = settings.build_datamodule()
    module = settings.build_module(data=data)
    module.trainer = SimpleNamespace(world_size=2, datamodule=data)
    module.setup("fit")
    assert module.network.encoder.layers[0].norm.synchronised == synchronised
