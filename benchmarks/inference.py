"""From a cloud in memory to final boxes on the CPU, beside mmdetection3d and dense OpenVINO.

All run the released KITTI weights on the real val frames, on the same cores. OpenVINO runs only
the backbone and the head, from a ready pseudo-image. A precision that this CPU lacks is left out.
"""

import argparse
import os
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch

from benchmarks.agreement import box_errors
from benchmarks.measure import median_seconds
from benchmarks.peers import MMDET3D_WEIGHTS, ask, dense_openvino
from benchmarks.real import kitti_clouds, released_checkpoint, ten_sweeps
from pillars import Detections, Detector
from pillars.cpu.allocator import keep_freed_memory
from pillars.inference import timing
from pillars.inference.calibration import CLOUDS
from pillars.inference.engine import precisions_for
from pillars.interop.foreign import import_checkpoint
from pillars.sensor.profile import evenly

TOLERANCES = {"fp32": 1e-3, "bf16": 0.2, "int8": 0.3}
CENTER = "centerpoint_pillar02_second_secfpn_8xb4-cyclic-20e_nus-3d"
AVX2 = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "",
}


def is_small_or_far(found):
    return (found.boxes[:, 3] < 2.5) | (np.hypot(*found.boxes[:, :2].T) > 40)


def kitti():
    clouds, checkpoint = kitti_clouds(), released_checkpoint()
    calibration, names = (
        evenly(kitti_clouds("train"), CLOUDS),
        checkpoint.blueprint.task.class_names,
    )
    theirs = ask("mmdet3d", "detect", weights=str(MMDET3D_WEIGHTS), clouds=clouds)
    expected = [Detections(**found, class_names=names) for found in theirs["found"]]
    peer = statistics.median(theirs["seconds"])
    print(f"mmdetection3d: {1000 * peer:.0f} ms")
    network = checkpoint.network().eval()
    images = [dense_openvino.pseudo_image(network, cloud) for cloud in clouds[::3]]  # all alike
    for precision, run in dense_openvino.runners(
        network, calibration, precisions_for("cpu")
    ).items():
        dense = median_seconds(run, images)
        detector = Detector(checkpoint.network(), precision=precision, calibration=calibration)
        ours, found = median_seconds(detector, clouds), detector(clouds)
        errors, hard = (
            box_errors(expected, found, chosen=c) for c in (lambda _: True, is_small_or_far)
        )
        within = TOLERANCES[precision]
        print(
            f"{precision}: {1000 * ours:.1f} ms, {peer / ours:.1f}x mmdetection3d,"
            f" {dense / ours:.2f}x OpenVINO ({1000 * dense:.0f} ms). Of {len(errors)} boxes over"
            f" 0.3, {(errors <= within).mean():.1%} are within {within}; of the small or far ones,"
            f" {(hard <= within).mean():.1%}."
        )
        for stage, seconds in timing.median_seconds(detector, clouds[::3]).items():
            print(f"  {stage}: {1000 * seconds:.1f} ms", flush=True)


def center():
    """Seeded random weights, since none are at hand. Both sides decode 500 boxes per group."""
    cloud = ten_sweeps()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "center.pth")
        job = {"name": CENTER, "changes": {}, "points": cloud, "path": str(path)}
        ask("mmdet3d", "random_checkpoints", jobs=[job])
        theirs = ask("mmdet3d", "detect", weights=str(path), clouds=[cloud] * 6, center=True)
        checkpoint, peer = import_checkpoint(path, None, path), statistics.median(theirs["seconds"])
    print(f"Ten sweeps, center head. mmdetection3d: {1000 * peer:.0f} ms")
    for precision in precisions_for("cpu"):
        network = checkpoint.network()
        detector = Detector(network, precision=precision, calibration=[cloud], adapt=False)
        stages = timing.median_seconds(detector, [cloud], repeats=9)
        parts = " + ".join(f"{1000 * stages[stage]:.0f}" for stage in timing.STAGES)
        ours = stages[timing.TOTAL]
        print(f"{precision}: {1000 * ours:.0f} ms ({parts}), {peer / ours:.1f}x", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--avx2", action="store_true", help="keep all of them to AVX2")
    if parser.parse_args().avx2 and not AVX2.items() <= os.environ.items():
        os.execve(sys.executable, sys.orig_argv, os.environ | AVX2)
    print(f"{torch.get_num_threads()} threads, {torch.backends.cpu.get_cpu_capability()}")
    keep_freed_memory()
    kitti()
    center()
