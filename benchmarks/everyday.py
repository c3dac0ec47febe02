"""Speed outside a quiet, warm loop, each as a ratio in one run. Name some to run only those.

PILLARS_MODEL names a KITTI checkpoint to use in place of the released weights.
"""

import os
import shutil
import statistics
import subprocess
import sys
import time
from unittest import mock

import numpy as np
import torch

from benchmarks.agreement import box_errors
from benchmarks.measure import each_in_a_folder, pillars, seconds_of
from benchmarks.peers import DATA
from benchmarks.real import kitti_clouds, released_checkpoint
from pillars import Detections, Detector
from pillars.cli import main

SCANS = DATA / "kitti/training/velodyne"


def model_in(folder):
    if own := os.environ.get("PILLARS_MODEL"):
        return shutil.copy(own, folder / "model.ckpt")
    released_checkpoint(folder / "model.ckpt").save()
    return folder / "model.ckpt"


def start(folder):
    """`predict` on one frame, with no kernel compiled and with all of them."""
    predict = ["-m", "pillars", "predict", f"checkpoint={model_in(folder)}"]
    one = [*predict, f"input={SCANS}/000008.bin"]

    def python(*arguments, kernels="all"):
        options = {"env": os.environ | {"NUMBA_CACHE_DIR": f"{folder}/{kernels}"}, "cwd": folder}
        begin = time.perf_counter()
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True, **options)
        return time.perf_counter() - begin

    (folder / "two").mkdir()
    for name in ("000008.bin", "000009.bin"):
        shutil.copy(SCANS / name, folder / "two")
    compiling = python(*predict, "input=two")
    rounds = [
        (python("-c", "import torch"), python(*one, kernels=number), python(*one))
        for number in range(3)
    ]
    base, first, later = np.median(rounds, 0)
    print(f"import torch: {base:.1f} s")
    for name, own in {"first": first, "later": later, "first on two frames": compiling}.items():
        print(f"predict, {name}: {own:.1f} s ({own / base:.1f}x)", flush=True)


def neighbour(folder):
    """Quiet and busy in turn. The first call after the neighbour starts counts too."""
    detector, clouds = Detector.load(model_in(folder)), kitti_clouds()[::2]
    detector(clouds)
    quiet, busy = [], []
    for _ in range(3):
        quiet += seconds_of(detector, clouds)
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
            busy += seconds_of(detector, clouds)
            process.kill()
        detector(clouds[:3])
    base, middle = statistics.median(quiet), statistics.median(busy)
    print(
        f"Quiet {1000 * base:.0f} ms; beside a busy process {1000 * middle:.0f} ms"
        f" ({middle / base:.2f}x), and the slowest call {max(busy) / middle:.1f}x that"
    )


def scans(folder, count=125):
    """Whole turns of about 60,000 points. The detector's calls are timed within the command, so
    that a change in the machine's speed moves both sides. Start-up ends with the fifth."""
    (folder / "scans").mkdir()
    for number in range(count + 5):
        turn = np.fromfile(SCANS / f"00000{number % 4}.bin", np.float32).reshape(-1, 4)
        turn[::2].tofile(folder / f"scans/{number}.bin")
    call, settings = Detector.__call__, [f"checkpoint={model_in(folder)}", f"input={folder}/scans"]
    for pictures in ("false", "true"):
        spans = []

        def timed(*arguments, spans=spans):
            begin, found = time.perf_counter(), call(*arguments)
            spans.append((begin, time.perf_counter()))
            return found

        with mock.patch.object(Detector, "__call__", timed):
            main(["predict", *settings, f"pictures={pictures}", f"output={folder / pictures}"])
        whole, own = time.perf_counter() - spans[5][0], np.diff(spans[5:]).sum()
        print(
            f"{count} scans, pictures={pictures}: {whole:.1f} s past start-up,"
            f" {whole / own:.2f}x the detector's {own:.1f} s",
            flush=True,
        )


def exported(folder):
    """In ONNX Runtime, beside `Detector` in fp32. int8 is calibrated on training frames."""
    import onnxruntime

    model, clouds = model_in(folder), kitti_clouds()
    (folder / "train").mkdir()
    for number, cloud in enumerate(kitti_clouds("train")[::7]):
        cloud.tofile(folder / f"train/{number}.bin")
    detector, options = Detector.load(model), onnxruntime.SessionOptions()
    options.intra_op_num_threads, expected = torch.get_num_threads(), detector(clouds)
    for precision, within in (("fp32", 1e-3), ("int8", 0.3)):
        path = folder / f"{precision}.onnx"
        settings = [f"checkpoint={model}", f"input={folder}/train", f"precision={precision}"]
        pillars("export", *settings, f"output={path}")
        session, found = onnxruntime.InferenceSession(path, options), []

        def run(cloud, session=session, found=found):
            found.append(Detections(*session.run(None, {"points": cloud}), ()))

        theirs, ours = [], []
        for part in (clouds[first : first + 10] for first in range(0, len(clouds), 10)):
            theirs += seconds_of(run, part)
            ours += seconds_of(detector, part)
        seconds, errors = statistics.median(theirs), box_errors(expected, found)
        print(
            f"{precision}: {1000 * seconds:.0f} ms, {seconds / statistics.median(ours):.2f}x"
            f" Detector; {(errors <= within).mean():.1%} of {len(errors)} boxes within {within}",
            flush=True,
        )


if __name__ == "__main__":
    each_in_a_folder(start, neighbour, scans, exported)
