"""The real clouds and weights that the benchmarks run on."""

from pathlib import Path

import numpy as np

from benchmarks.peers import DATA, MMDET3D_WEIGHTS
from pillars import load_settings
from pillars.interop.foreign import import_checkpoint
from pillars.structures import OTHER

KITTI = ["dataset=kitti", f"dataset.root={DATA / 'kitti'}"]


def kitti_clouds(split="val"):
    """Cropped to the camera's view."""
    settings = load_settings(*KITTI)
    reader = settings.reader(settings.task(), split)
    reader.prepare_points()
    return [reader.points(index) for index in range(len(reader))]


def full_kitti_cloud():
    return np.fromfile(DATA / "kitti/training/velodyne/000001.bin", np.float32).reshape(-1, 4)


def ten_sweeps():
    """x, y, z, intensity, lag."""
    merged = np.fromfile(DATA / "formats/nuscenes-ten-sweeps-float16.bin", np.float16)
    return merged.reshape(-1, 5).astype(np.float32)


def released_checkpoint(path="imported.ckpt"):
    """mmdetection3d's KITTI network. `save` writes it to `path`."""
    return import_checkpoint(MMDET3D_WEIGHTS, None, Path(path))


def frames_for_mmdet3d(reader):
    """A KITTI reader's frames as plain arrays, with the objects of its three classes."""
    frames = []
    for frame in map(reader.frame, range(len(reader))):
        own = frame.objects.take(frame.objects.labels != OTHER)
        labels = (own.labels + 2) % 3  # its classes are Pedestrian, Cyclist, Car
        frames.append(vars(own) | {"points": frame.points, "labels": labels})
    return frames


def car_scores(scores):
    """Moderate R40, in bird's-eye view and in 3D."""
    return [scores[f"Car/{view}/moderate/R40"] for view in ("bev", "3d")]
