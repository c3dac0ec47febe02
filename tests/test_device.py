"""The GPU path, on a pretend device that computes on the CPU and counts what it is asked for."""

import json
import re
import threading

import pytest
import torch

from benchmarks.peers import REPOSITORY
from benchmarks.pretend import TOOLS
from pillars import Detector, InputError
from pillars.device import cuda_mode
from pillars.heads import AnchorHead
from tests.helpers import TINY, finish, fitted_network, start, weights_in

PATHS = f"{REPOSITORY}:{TOOLS}"


@pytest.fixture
def pretend(data):
    if not (TOOLS / "pretend_cuda.py").is_file() or not torch.backends.cuda.is_built():
        pytest.skip(f"needs {TOOLS} and a CUDA build of torch")
    if torch.cuda.is_available():
        pytest.skip("there is a real GPU")
    return lambda *arguments: start(*arguments, launcher=["-m", "benchmarks.pretend"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("job", "most"),
    [
        (["frame"], {"ops": 350, "syncs": 2}),
        (["ranks"], {"bytes": 25.5e9, "syncs": 2}),
        (["ranks", "head=center"], {"bytes": 32.5e9, "syncs": 2}),
    ],
)
def test_the_counts_of_a_full_size_nuscenes_network(pretend, job, most):
    printed = finish(start(*job, "dataset=nuscenes", launcher=["-m", "benchmarks.counts"]))
    counts = json.loads(printed.splitlines()[-1])
    assert all(counts[key] <= limit for key, limit in most.items()), printed


@pytest.mark.slow
def test_the_counts_of_a_whole_step_on_two_ranks(pretend, data):
    nuscenes = ["dataset=nuscenes", f"dataset.root={data / 'nuscenes'}", "dataset.sweeps=1"]
    scenes = ["dataset.train_split=[scene-0523]", "dataset.val_split=[scene-0916]"]
    short = ["trainer.max_steps=2", "trainer.limit_val_batches=0", "trainer.num_sanity_val_steps=0"]
    printed = finish(
        pretend("train", *nuscenes, *scenes, *short, "trainer.devices=2", "batch_size=2")
    )
    counts = json.loads(re.search(r"STEP (.*)", printed)[1])
    assert counts["ops"] <= 1500 and counts["syncs"] <= 5 and counts["bytes"] <= 4e9, counts
    assert counts["collectives"] > 50  # one frame is too few for BatchNorm


@pytest.mark.slow
def test_the_gpu_tests_pass_on_it(pretend):
    """But for those of CUDA graphs, which it lacks."""
    options = ["-p", "pytest_pretend", "-m", "gpu", "-k", "not cuda_graphs", "-q"]
    files = ["test_network.py", "inference/test_graphs.py", "geometry/test_suppression_triton.py"]
    paths = [REPOSITORY / "tests" / file for file in files]
    printed = finish(start(*options, *paths, launcher=["-m", "pytest"], PYTHONPATH=PATHS))
    assert "passed" in printed and "skipped" not in printed


@pytest.mark.slow
def test_a_loss_that_is_read_late_reaches_no_checkpoint(pretend):
    spoil = "+augmentation.spoil={_target_:tests.faults.Spoil,frame:simulated-train-0003,epoch:1}"
    late = ["trainer.accelerator=cuda", "trainer.log_every_n_steps=50", "save_every_steps=2"]
    printed = finish(pretend("train", *TINY, spoil, *late, "output=run"), code=1)
    assert "convolutions in TF32" in printed and "the box loss is inf on frames" in printed
    assert "simulated-train-0003" in printed
    assert all(map(torch.all, map(torch.isfinite, weights_in("run").values())))


def test_fp32_turns_tf32_off_until_the_last_thread_leaves():
    def flags():
        return torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark

    def visit():
        with cuda_mode(exact=True):
            pass

    before = flags()
    with cuda_mode(exact=False):
        assert flags() == (True, True)
    with cuda_mode(exact=True):
        (thread := threading.Thread(target=visit)).start()
        thread.join()
        assert flags() == (False, True)
    assert flags() == before == (True, False)


@pytest.mark.parametrize(("built", "cause"), [(True, "finds none"), (False, "for the CPU only")])
def test_a_missing_gpu_is_told_from_a_torch_without_cuda(refused, monkeypatch, built, cause):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: built)
    with pytest.raises(InputError, match=cause):
        Detector(fitted_network()[0], "cuda")
    assert cause in refused("train", "trainer.accelerator=cuda")


def test_running_out_of_memory_names_the_setting(refused, monkeypatch):
    def too_large(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(AnchorHead, "loss", too_large)
    assert "device_batch_size" in refused("train", *TINY)
