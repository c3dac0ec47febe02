"""Runs the scripts in this folder under their own interpreters. Tests use them as oracles."""

import os
import pickle
import subprocess
import tempfile
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
DATA = Path(os.environ.get("PILLARS_TEST_DATA", REPOSITORY.parent / "shared/data")).absolute()
MMDET3D_WEIGHTS = DATA / "weights/mmdet3d-pointpillars-kitti-3class.pth"
PYTHONS = {
    name: Path(
        os.environ.get(f"PILLARS_{name.upper()}_PYTHON", REPOSITORY / f".venv-{name}/bin/python")
    )
    for name in ("kits", "mmdet3d", "runtimes", "spconv")
}


class _Pickler(pickle.Pickler):
    """numpy 1 and 2 pickle arrays under different names; a buffer means the same to both."""

    def reducer_override(self, value):
        import numpy as np

        if isinstance(value, np.ndarray):
            return np.ndarray, (value.shape, value.dtype.str, bytearray(value.tobytes()))
        return NotImplemented


def ask(peer, function, **arguments):
    """Call a function of peers/run_PEER.py in a new process -> its result."""
    with tempfile.TemporaryDirectory() as folder:
        exchange = Path(folder) / "exchange.pickle"
        with exchange.open("wb") as file:
            _Pickler(file, 4).dump(arguments)
        script = Path(__file__).with_name(f"run_{peer}.py")
        done = subprocess.run(
            [PYTHONS[peer], script, function, exchange], capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(f"{peer}.{function} failed:\n{done.stderr[-3000:]}")
        return pickle.loads(exchange.read_bytes())


def plain_frames(batch):
    """A `Batch` as a list of dictionaries of arrays."""
    return [
        {
            "points": batch.points[batch.point_frames == frame].numpy(),
            "boxes": batch.boxes[batch.box_frames == frame].numpy(),
            "labels": batch.labels[batch.box_frames == frame].numpy(),
            "velocity": batch.velocity[batch.box_frames == frame].numpy(),
        }
        for frame in range(len(batch))
    ]
