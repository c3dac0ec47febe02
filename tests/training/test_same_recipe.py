"""What a run starts from, beside mmdetection3d's KITTI recipe."""

import numpy as np
import pytest
import torch

from benchmarks.peers import ask, plain_frames
from benchmarks.real import KITTI, frames_for_mmdet3d
from pillars import load_settings
from pillars.geometry import points_in_boxes
from pillars.interop.foreign import import_checkpoint

EPOCHS = 3


def test_augmented_frames_are_like_mmdet3ds(mmdet3d, data):
    settings = load_settings(*KITTI, "batch_size=1", "augmentation.paste.top_up=true")
    source, grid, ours = settings.build_datamodule(), settings.task().grid, []
    frames = frames_for_mmdet3d(source.training_batches.reader)
    theirs = ask("mmdet3d", "augmented", frames=frames, epochs=EPOCHS)
    for frame in theirs:
        frame["labels"] = (frame["labels"] + 1) % 3
    source.sampler.steps_taken = lambda: len(ours)
    for _ in range(EPOCHS):
        for batch in map(source.training_batches.__getitem__, source.sampler):
            (frame,) = plain_frames(batch.keep_boxes(grid.covers(batch.boxes)))
            ours.append(frame | {"points": frame["points"][grid.cells(batch.points) >= 0]})

    sizes = [np.mean([len(frame["points"]) for frame in each]) for each in (ours, theirs)]
    assert sizes[0] == pytest.approx(sizes[1], rel=0.03)
    for label in range(3):
        (boxes, points), (their_boxes, their_points) = (_of_class(f, label) for f in (ours, theirs))
        # Of two drawn objects that touch, it drops the first even if the second goes too.
        assert 0.97 < len(boxes) / len(their_boxes) < 1.3
        assert np.log1p(points).mean() == pytest.approx(np.log1p(their_points).mean(), abs=0.2)
        assert boxes[:, :2].mean(0) == pytest.approx(their_boxes[:, :2].mean(0), abs=1.5)
        assert boxes[:, 2:6].mean(0) == pytest.approx(their_boxes[:, 2:6].mean(0), abs=0.03)
        assert boxes[:, :6].std(0) == pytest.approx(their_boxes[:, :6].std(0), rel=0.12)
        assert _yaw_shares(boxes) == pytest.approx(_yaw_shares(their_boxes), abs=0.05)


def _of_class(frames, label):
    """-> its boxes, and the number of points in each."""
    boxes = [frame["boxes"][frame["labels"] == label] for frame in frames]
    points = [
        points_in_boxes(f["points"], own).sum(1) for f, own in zip(frames, boxes, strict=True)
    ]
    return np.concatenate(boxes), np.concatenate(points)


def _yaw_shares(boxes):
    return np.histogram(boxes[:, 6] % (2 * np.pi), 8, (0, 2 * np.pi))[0] / len(boxes)


def test_initial_weights_differ_from_mmdet3ds_only_in_scale(mmdet3d, tmp_path):
    ask("mmdet3d", "initial_weights", path=str(path := tmp_path / "fresh.pth"))
    theirs = import_checkpoint(path, None, path).network().state_dict()
    ours = load_settings("dataset=kitti").build_network().state_dict()
    assert ours.keys() == theirs.keys()
    for name, own in ours.items():
        other, layer = theirs[name], name.split(".")[-2]
        if layer == "norm":
            assert torch.equal(own, other), name
        elif name.endswith("bias"):
            assert own == pytest.approx(other, abs=0.06 if layer == "bins" else 1e-5), name
        else:
            # It draws convolutions by Kaiming's rule for their outputs, and we by torch's default.
            # BatchNorm follows each, so that changes only how far a step turns them.
            fans = own.shape[0] / own.shape[1] / 6
            expected = {"conv": fans**0.5, "linear": 1, "residuals": 0.1}.get(layer, 2.95)
            if name == "backbone.resamplers.0.conv.weight":  # transposed there
                expected = 6**-0.5
            assert own.std() / other.std() == pytest.approx(expected, rel=0.1), name
            assert abs(own.mean()) < 0.15 * own.std(), name
