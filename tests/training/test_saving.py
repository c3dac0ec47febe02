import json
import multiprocessing
import os
import random
import signal
import sys
from pathlib import Path

import pytest
import torch

from pillars import read_scores
from pillars.cli import main
from tests.helpers import QUIET, SMALL_NETWORK, TINY, copy_of, finish, start, weights_in


def assert_identical(first, second):
    for name in ("last", "best"):
        torch.testing.assert_close(
            weights_in(first, name), weights_in(second, name), rtol=0, atol=0
        )
    assert read_scores(first) == pytest.approx(read_scores(second), abs=1e-6)


def _die_at(moment, count, folder, arguments):
    """Run a command, and SIGKILL it at the count-th occurrence of a moment."""
    from pillars.datamodules.augmentation import database
    from pillars.metrics.evaluation import Evaluation
    from pillars.network import Network
    from pillars.training import saving

    owner, name = {
        "cache build": (database, "_cut_out"),
        "step": (Network, "loss"),
        "checkpoint write": (torch, "save"),
        "validation": (Evaluation, "add"),
        "copy of the best": (saving.shutil, "copyfileobj"),
        "scores": (saving, "write_json"),
    }[moment]
    original, calls = getattr(owner, name), iter(range(10**6))

    def deadly(*arguments, **options):
        if next(calls) == count:
            if moment in ("checkpoint write", "copy of the best"):
                arguments[1].write(b"the first half of a file")
                arguments[1].flush()
            os.kill(os.getpid(), signal.SIGKILL)
        return original(*arguments, **options)

    setattr(owner, name, deadly)
    os.chdir(folder)
    sys.exit(main(arguments))


@pytest.mark.slow
def test_a_run_killed_at_twenty_moments_ends_with_the_weights_of_an_unbroken_one(
    run, kitti, tmp_path
):
    common = [
        "train",
        "experiment=kitti_small",
        f"dataset.root={kitti}",
        *SMALL_NETWORK,
        *QUIET,
        "logger=csv",
    ]
    common += ["trainer.max_epochs=3", "trainer.check_val_every_n_epoch=1", "device_batch_size=1"]
    common += ["save_every_steps=1", "callbacks=averaging", "augmentation.paste.stop_last_epochs=1"]
    common += ["optimizer=muon", "augmentation.paste.vary={turn:0.3,resize:0.1}"]
    run(*common, "output=unbroken")
    occurrences = {
        "cache build": 6,
        "step": 18,
        "checkpoint write": 9,
        "validation": 10,
        "copy of the best": 1,
        "scores": 1,
    }
    chance = random.Random(0)
    moments = [(moment, count) for moment, counts in occurrences.items() for count in range(counts)]
    moments = [(moment, chance.randrange(n)) for moment, n in occurrences.items()] + chance.sample(
        moments, 14
    )
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(
        ["pillars.runs.train", "pillars.callbacks", "pillars.datamodules"]
    )
    for number, (moment, count) in enumerate(moments):
        arguments = [*common, f"output={number}", f"cache=cache-{number}"]
        victim = processes.Process(target=_die_at, args=(moment, count, tmp_path, arguments))
        victim.start(), victim.join()
        assert victim.exitcode == -signal.SIGKILL, (moment, count)
        run("train", f"resume={number}")
        assert_identical("unbroken", str(number))


def signalling(name, step, rank=0):
    arguments = f"name:{name},step:{step},rank:{rank}"
    return f"+callbacks.signal={{_target_:tests.faults.SendSignal,{arguments}}}"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "workers"), [(3, 2), (2, 0), (5, 0)], ids=["mid-epoch", "end of an epoch", "last step"]
)
def test_sigterm_saves_first_whatever_the_number_of_workers(run, tiny_run, step, workers):
    printed = finish(
        start("train", *TINY, signalling("SIGTERM", step), f"workers={workers}", "output=run"),
        code=143,
    )
    assert f"Stopped after saving step {step + 1}" in printed
    assert f"from step {step + 1}" in run("train", "resume=run")
    assert_identical(tiny_run, "run")


@pytest.mark.slow
def test_a_signal_to_one_rank_stops_all_and_the_run_can_go_on_with_other_devices(run):
    settings = [*TINY, "device_batch_size=2", signalling("SIGTERM", 3, rank=1), "trainer.devices=2"]
    finish(start("train", *settings, "output=run"), code=143)
    assert "Step 6:" in finish(start("train", "resume=run", "trainer.devices=1"))


@pytest.mark.slow
def test_a_requeued_job_resumes_its_own_folder(tiny_run, tmp_path):
    scontrol = tmp_path / "scontrol"
    scontrol.write_text('#!/bin/sh\necho "$@" > requeued\n')
    scontrol.chmod(0o755)
    job = {"SLURM_JOB_ID": "42", "SLURM_NTASKS": "1", "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    arguments = ["train", *TINY, signalling("SIGUSR1", 3)]
    finish(start(*arguments, **job))
    assert Path("requeued").read_text() == "requeue 42\n"
    assert "from step 4" in finish(start(*arguments, **job, SLURM_RESTART_COUNT="1"))
    (folder,) = Path("outputs").iterdir()
    assert_identical(tiny_run, folder)


def test_the_best_stays_while_the_last_moves_on(run, monkeypatch):
    falling = iter([0.0, 0.9, 0.1])  # the first is the check before training
    monkeypatch.setattr("pillars.metrics.LidarMetric.score", lambda *_: {"mAP": next(falling)})
    run("train", *TINY, "output=run")
    steps = [
        torch.load(f"run/checkpoints/{name}.ckpt", weights_only=True)["global_step"]
        for name in ("best", "last")
    ]
    assert (steps, read_scores("run")["mAP"]) == ([3, 6], 0.9)


def test_a_resumed_run_keeps_its_settings_and_its_data(run, refused, tiny_run):
    folder = copy_of(tiny_run)
    assert "trainer.max_epochs cannot change" in refused(
        "train", "resume=copy", "trainer.max_epochs=9"
    )
    assert "is not the folder of" in refused("train", "resume=copy/checkpoints/last.ckpt")
    run("train", *TINY, "resume=copy")
    assert_identical(tiny_run, folder)
    record = json.loads((folder / "run.json").read_text())
    assert record["seed"] == 0 and record["versions"]["torch"].startswith(
        torch.__version__.split("+")[0]
    )
    (folder / "run.json").write_text(json.dumps(record | {"data": {"training": "other"}}))
    assert "data has changed" in refused("train", "resume=copy")


def test_a_format_1_run_folder_resumes(run):
    copy_of(Path(__file__).parents[1] / "fixtures/format-1")
    printed = run("train", "resume=copy")
    assert "from step 4" in printed and "Step 6:" in printed
    stored = torch.load("copy/checkpoints/last.ckpt", weights_only=True)["pillars"]
    assert stored["encoder"]["arguments"]["balanced"] is False  # which its config.yaml does not say
