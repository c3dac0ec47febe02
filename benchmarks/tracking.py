"""KITTI tracking val from PointRCNN's boxes: HOTA, and frames a second beside AB3DMOT.

The boxes are those under data/KITTI/detection in AB3DMOT's repository; give that folder.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from benchmarks.kitti_tracking import CALIBRATION, VAL, Sequence, hota, unpack
from benchmarks.measure import median_seconds
from benchmarks.real import kitti_clouds, released_checkpoint
from pillars import Detections, Detector
from pillars.tracking import Tracker, track_offline


def track_online(frames):
    tracker = Tracker()
    return [tracker(*frame) for frame in frames]


def accuracy(folder, sequences, boxes):
    """All the classes go through one tracker, as a user's do."""
    frames = [sequence.frames(boxes, list(CALIBRATION)) for sequence in sequences]
    for run in (track_online, track_offline):
        tracked = list(zip(sequences, map(run, frames), strict=True))
        scores = [f"{kind} {hota(folder, tracked, kind):.1f}" for kind in CALIBRATION]
        print(f"HOTA, {run.__name__}: {', '.join(scores)}", flush=True)


def speed(sequences, boxes):
    from pure_ab_3d_mot.tracker import Ab3DMot

    seconds = dict.fromkeys(["AB3DMOT", "track_online", "track_offline"], 0.0)
    for sequence in sequences:
        frames, rows = sequence.frames(boxes, ["Car"]), sequence.pointrcnn(boxes, "Car")
        tables = [rows[rows[:, 0] == number] for number in range(len(frames))]
        inputs = [{"dets": own[:, 7:14], "info": own[:, [14, 1, 2, 3, 4, 5, 6]]} for own in tables]
        start = time.perf_counter()
        list(map(Ab3DMot().track, inputs))
        seconds["AB3DMOT"] += time.perf_counter() - start
        for run in (track_online, track_offline):
            start = time.perf_counter()
            run(frames)
            seconds[run.__name__] += time.perf_counter() - start
    count = sum(len(sequence.poses) for sequence in sequences)
    for name, own in seconds.items():
        print(f"Car, {name}: {count / own:,.0f} frames/s ({seconds['AB3DMOT'] / own:.1f}x)")


def crowd(objects, count):
    """Cars on a square, which drive along x at 10 m/s and are seen 9 times in 10."""
    random, side = np.random.default_rng(0), int(np.ceil(objects**0.5))
    boxes = np.tile([0, 0, -1, 4, 1.8, 1.5, 0.0], (objects, 1))
    boxes[:, :2] = np.column_stack(np.divmod(np.arange(objects), side)) * [7, 3.5]
    for number in range(count):
        noisy = boxes + random.normal(0, 0.05, boxes.shape) + np.eye(7)[0] * number
        found = Detections(
            noisy, random.uniform(0.4, 0.9, objects), np.zeros(objects, int), ("Car",)
        )
        yield found.take(random.random(objects) < 0.9), np.eye(4), number / 10


def growth():
    tracker, detector = Tracker(), Detector(released_checkpoint().network())
    frames = iter(crowd(555, 101))
    crowded = median_seconds(lambda _: tracker(*next(frames)), range(100))
    detecting = median_seconds(detector, kitti_clouds())
    print(f"500 objects: {1000 * crowded:.1f} ms, {crowded / detecting:.1%} of a KITTI frame's")
    for count in (1000, 10_000):
        frames, start = list(crowd(30, count)), time.perf_counter()
        track_offline(frames)
        print(f"Offline, {count:,} frames of 30 objects: {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("boxes", type=Path)
    boxes = parser.parse_args().boxes
    growth()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        unpack(folder := Path(scratch))
        sequences = [Sequence.read(folder, number) for number in VAL]
        accuracy(folder, sequences, boxes)
        speed(sequences, boxes)
