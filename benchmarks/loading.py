"""Reading and augmenting real KITTI frames beside mmdetection3d; and reading nuScenes and Waymo
beside the official kits, on simulated files of the real sizes. Name some to run only those."""

import multiprocessing
import statistics
import time
from pathlib import Path

import numpy as np
from torch.utils.data import DataLoader

from benchmarks.measure import compare, each_in_a_folder, median_seconds, pillars
from benchmarks.peers import ask
from benchmarks.real import KITTI, frames_for_mmdet3d
from benchmarks.synthetic import write_nuscenes_tables
from pillars import load_settings

ONE_SCENE = ["train=0", "val=1", "test=0", "radius=50"]


def kitti(folder):
    settings = load_settings(*KITTI, "batch_size=1", f"cache={folder}/cache")
    data = settings.build_datamodule()
    frames = frames_for_mmdet3d(data.training_batches.reader)
    theirs = ask("mmdet3d", "load_and_augment", frames=frames, epochs=3)
    ours = median_seconds(data.training_batches.__getitem__, list(data.sampler) * 3)
    compare(
        "Reading and augmenting a KITTI frame", "mmdetection3d", statistics.median(theirs), ours
    )


def sweeps(folder):
    # At this resolution a sweep has the 34,000 points of a real one.
    pillars(
        "simulate",
        "format=nuscenes",
        *ONE_SCENE,
        "frames=21",
        "resolution=1.35",
        f"output={folder}/data",
    )
    reader = _reader("nuscenes", folder)
    theirs = ask(
        "kits",
        "nuscenes_frames",
        root=str(reader.root),
        version=reader.version,
        tokens=reader.ids,
        sweeps=10,
    )
    compare(
        f"Ten sweeps, {len(theirs[-1]['points'])} points",
        "devkit",
        _median(theirs),
        _read_all(reader),
    )


def range_images(folder):
    pillars(
        "simulate", "format=waymo", *ONE_SCENE, "frames=11", "resolution=1", f"output={folder}/data"
    )
    reader = _reader("waymo", folder)
    theirs = ask("kits", "waymo_frames", path=str(reader.segments[0].path))
    compare(
        f"A Waymo frame, {len(theirs[-1]['points'])} points",
        "frame_utils",
        _median(theirs),
        _read_all(reader),
    )


def trainval(folder):
    """850 scenes: 34,000 samples, 1.2 million annotations and 2.7 million sample_data rows. Every
    sweep links to one small cloud."""
    cloud = folder / "cloud.bin"
    np.random.default_rng(0).uniform(-50, 50, (200, 5)).astype(np.float32).tofile(cloud)
    write_nuscenes_tables(folder / "data", ["train", "val"], 40, 38, other_sensors=7, cloud=cloud)
    theirs = ask("kits", "nuscenes_load", root=f"{folder}/data", version="v1.0-trainval")
    places = [
        *_places("nuscenes", folder),
        "augmentation.paste.min_points=0",
        "dataset.balance_classes=false",
    ]
    seconds, gigabytes = pillars("prepare", *places)
    print(f"First start, with the object database: {seconds:.0f} s, {gigabytes:.1f} GB")
    settings = load_settings(*places)
    start = time.perf_counter()
    data = settings.build_datamodule()
    compare(
        "Second start, checking every file",
        "devkit's load",
        theirs["seconds"],
        time.perf_counter() - start,
    )

    loader = DataLoader(data.training_batches, batch_size=None, sampler=data.sampler, num_workers=1)
    marks = np.linspace(100, len(loader) - 10, 5).astype(int)
    sizes = [_worker_megabytes() for number, _ in enumerate(loader) if number in marks]
    print(f"A worker's own memory over an epoch: {', '.join(f'{size:.0f}' for size in sizes)} MB")


def _places(dataset, folder):
    return [f"dataset={dataset}", f"dataset.root={folder}/data", f"cache={folder}/cache"]


def _reader(dataset, folder):
    settings = load_settings(*_places(dataset, folder))
    reader = settings.reader(settings.task(), "val")
    reader.prepare_points()
    return reader


def _median(frames):
    return statistics.median(frame["seconds"] for frame in frames[1:])  # the first warms up


def _read_all(reader):
    frames = []
    for index in range(len(reader)):
        start = time.perf_counter()
        reader.points(index)
        frames.append({"seconds": time.perf_counter() - start})
    return _median(frames)


def _worker_megabytes():
    """Pages that it has written to; those of mapped files and of its parent are shared."""
    (worker,) = multiprocessing.active_children()
    lines = Path(f"/proc/{worker.pid}/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("Private_Dirty")) / 1e3


if __name__ == "__main__":
    each_in_a_folder(kitti, sweeps, range_images, trainval)
