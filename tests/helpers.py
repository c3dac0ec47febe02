import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch

from benchmarks.peers import REPOSITORY
from pillars import Batch, Frame, Grid, Objects, load_settings
from pillars.checkpoint import Checkpoint
from pillars.geometry import wrap_angle
from pillars.simulation.samples import simulated_clouds
from pillars.task import ObjectClass

SMALL_NETWORK = [
    "encoder.channels=[8]",
    "backbone.channels=[8,8]",
    "backbone.layers=[1,1]",
    "backbone.strides=[2,2]",
    "backbone.output_channels=8",
    "backbone.output_stride=2",
    "head.nms.candidates=50",
    "head.nms.score_threshold=0",
]
QUIET = [
    "trainer.accelerator=cpu",
    "trainer.precision=32",
    "trainer.enable_progress_bar=false",
    "callbacks=throughput",
]
FEW_SCENES = ["dataset.train_scenes=10", "dataset.val_scenes=5", "trainer.max_epochs=2"]
FEW_CANDIDATES = ["head.nms.candidates=30", "head.nms.score_threshold=0.001"]
TINY = [*SMALL_NETWORK, *QUIET, *FEW_SCENES]

GRID = Grid([-4, -6.4, -3, 15.2, 6.4, 1], 0.4)  # 48 by 32, off centre
CLASSES = [
    ObjectClass("Car", (3.9, 1.6, 1.56), -1.0, (0.6, 0.45)),
    ObjectClass("Pedestrian", (0.8, 0.6, 1.73), -0.6, group="small"),
    ObjectClass("Cyclist", (1.76, 0.6, 1.73), -0.6, group="small"),
]
XYZI = ["x", "y", "z", "intensity"]


def reader_of(dataset, root, split, *overrides, points=True):
    settings = load_settings(f"dataset={dataset}", f"dataset.root={root}", *overrides)
    reader = settings.reader(settings.task(), split)
    if points:
        reader.prepare_points()
    return reader


def fitted_network(*overrides):
    """The default network, random but for its BatchNorm statistics -> it and two clouds."""
    settings = load_settings(*FEW_CANDIDATES, *overrides)
    torch.manual_seed(0)
    network = settings.blueprint().build().requires_grad_(False)
    streets = islice(simulated_clouds(network.task), 2)
    clouds = [points.numpy()[::8].copy() for points in streets]
    for module in network.modules():
        module.momentum = 1.0
    network.outputs(batch_of(*clouds))
    return network.eval(), clouds


def fitted_checkpoint(*overrides):
    """`fitted_network` as model.ckpt, and its first cloud as scan.npy -> that cloud."""
    network, clouds = fitted_network(*overrides)
    blueprint = load_settings(*FEW_CANDIDATES, *overrides).blueprint()
    Checkpoint(blueprint, network.state_dict(), Path("model.ckpt")).save()
    np.save("scan.npy", np.rec.fromarrays(clouds[0].T, names=list(network.task.points.fields)))
    return clouds[0]


@contextmanager
def without_kernels():
    """Take the tensor path everywhere, as a GPU does."""
    with ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            if name.startswith("pillars.") and hasattr(module, "use_cpu_kernel"):
                stack.enter_context(mock.patch.object(module, "use_cpu_kernel", lambda *_: False))
        yield


def cloud(count, seed=0, grid=GRID):
    low, high = np.reshape(grid.range, (2, 3))
    return np.random.default_rng(seed).uniform([*low, 0], [*high, 1], (count, 4)).astype(np.float32)


def batch_of(*frames):
    """Each frame is a cloud, or a cloud and its `Objects`."""
    pairs = [frame if isinstance(frame, tuple) else (frame, Objects.of()) for frame in frames]
    return Batch.of([Frame(str(number), *pair) for number, pair in enumerate(pairs)])


def assert_same_boxes(ours, theirs, tolerance):
    difference = np.asarray(ours).astype(float) - np.reshape(theirs, np.shape(ours))
    difference[:, 6] = wrap_angle(difference[:, 6])
    assert np.abs(difference).max(initial=0) <= tolerance


def weights_in(folder, name="last"):
    return torch.load(Path(folder, "checkpoints", f"{name}.ckpt"), weights_only=True)["state_dict"]


def copy_of(folder, to="copy"):
    return Path(shutil.copytree(folder, Path(to).absolute()))


def start(*arguments, launcher=("-m", "pillars"), python=sys.executable, **environment):
    """`pillars ...` in a process of its own, which can import the tests' modules."""
    paths = os.pathsep.join(filter(None, [str(REPOSITORY), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": paths} | environment
    command = [python, *launcher, *map(str, arguments)]
    return subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def finish(process, code=0):
    try:
        printed, _ = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == code, printed
    return printed


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return str(listener.getsockname()[1])


def interpreted(module):
    """Runs a test module's `in_the_interpreter`. Triton reads the switch when it is imported."""
    pytest.importorskip("triton")
    code = f"from {module} import in_the_interpreter; in_the_interpreter()"
    finish(start(code, launcher=["-c"], TRITON_INTERPRET="1"))
