import subprocess
import sys

import numpy as np
import pytest
import torch

from pillars import Detector, InputError, load_settings, read_points
from pillars.geometry import iou_bev
from tests.helpers import SMALL_NETWORK, assert_same_boxes, cloud, reader_of


@pytest.fixture
def sweeping():
    return Detector(load_settings("dataset=nuscenes", *SMALL_NETWORK).blueprint().build())


def test_importing_it_loads_no_training_code(tiny_run):
    script = f"""
import sys, numpy
from pillars import Detector
Detector.load({str(tiny_run / "checkpoints/best.ckpt")!r})(numpy.zeros((5, 4)))
heavy = "pytorch_lightning", "hydra", "pillars.datamodules", "pillars.callbacks"
print([name for name in heavy if name in sys.modules])"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


@pytest.mark.filterwarnings("ignore:The cloud shows no clear ground")
def test_lists_tensors_and_rows_that_are_not_finite(tiny_run):
    detector = Detector.load(tiny_run / "checkpoints/best.ckpt")
    points = cloud(2000, grid=detector.task.grid)
    spoiled = np.vstack([points, [[np.nan, 0, 0, 0], [5, 0, 0, np.inf]]])
    alone, listed = detector(points), detector([torch.from_numpy(points).double(), spoiled])
    assert len(alone.names) == len(alone.scores) == len(alone.boxes) > 0
    for found in listed:
        assert_same_boxes(found.boxes, alone.boxes, 1e-5)
    assert detector([]) == []
    with pytest.raises(InputError, match="x, y, z, intensity"):
        detector(points[:, :2])


@pytest.mark.parametrize("options", [{"precision": "bf16"}, {"flip": True}])
def test_other_modes_find_the_same_confident_cars(data, imported, options):
    points = read_points(data / "kitti/training/velodyne/000008.bin")
    plain, other = (Detector.load(imported, **chosen)(points) for chosen in ({}, options))
    confident = plain.take(plain.scores > 0.8)
    assert len(confident) >= 3
    iou, nearest = iou_bev(confident.boxes, other.boxes).max(1)
    assert iou.min() > 0.8
    assert (np.cos(confident.boxes[:, 6] - other.boxes[nearest, 6]) > 0.99).all()


def test_a_stream_merges_sweeps_as_training_does(sweeping, nuscenes):
    reader, stream = reader_of("nuscenes", nuscenes, "val"), sweeping.stream()
    keyframes = reader.samples["sweep"][:3].tolist()
    for number in range(keyframes[0], keyframes[-1] + 1):
        sweep = reader.index["sweeps"][number]
        merged = stream.merge(
            read_points(nuscenes / sweep["file"].decode()), sweep["pose"], sweep["timestamp"] / 1e6
        )
        if number in keyframes:
            np.testing.assert_allclose(merged, reader.points(keyframes.index(number)), atol=1e-5)


def test_a_stream_refuses_what_would_merge_wrongly(sweeping):
    stream, moved = sweeping.stream(), np.eye(4)
    moved[0, 3] = 5
    assert stream(cloud(9), moved, 100.0).velocity is not None
    for pose, time, message in [
        (moved.T, 101, "pose"),
        (moved, 99, "rise"),
        (moved, 50_100, "seconds"),
    ]:
        with pytest.raises(InputError, match=message):
            stream(cloud(9), pose, time)


def test_a_ring_column_is_not_taken_for_the_lag(sweeping):
    with pytest.raises(InputError, match="age in seconds"):
        sweeping(np.column_stack([cloud(32), np.arange(32)]))
