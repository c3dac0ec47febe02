from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.peers import ask, plain_frames
from pillars import Batch, Objects, load_settings
from pillars.heads import Anchors, CenterHead
from pillars.heads.losses import distance_iou_loss
from pillars.heads.targets import TargetBuilder
from pillars.stages import Level
from tests.helpers import CLASSES, GRID, assert_same_boxes, batch_of, cloud, reader_of

TOWERS = {"offset": "reg", "z": "height", "size": "dim", "heading": "rot", "velocity": "vel"}


def targets_of(head, batch):
    """-> the (B, classes, H, W) heatmaps, and each box's cell and values."""
    count = len(head.classes)
    priors = Anchors(head.coder.grid, head.coder.stride, head.classes, range(count))
    targets = TargetBuilder(head.build_targets.assigner, [priors], every_class=False)(batch)
    heatmaps = targets.scores(torch.empty(len(batch) * priors.per_frame))
    heatmaps, cells = heatmaps.view(len(batch), *head.coder.shape, count), targets.anchors // count
    return heatmaps.movedim(3, 1), cells, head.coder.encode(cells, batch.boxes, batch.velocity)


def test_targets_decode_back_on_a_non_square_grid():
    boxes = [[9.3, -2.1, -1, 4, 2, 1.5, 2.5], [-3.99, 6.39, 0, 1, 1, 2, -1]]
    batch = batch_of(cloud(0), (cloud(0), Objects.of(boxes, [0, 1], [[1, 2], [3, 4]])))
    head = CenterHead([Level(4, 2)], GRID, CLASSES)
    heatmaps, cells, values = targets_of(head, batch)
    assert_same_boxes(head.coder.decode(cells, values), np.hstack([boxes, [[1, 2], [3, 4]]]), 1e-5)
    assert (heatmaps == 1).nonzero().tolist() == [[1, 0, 5, 16], [1, 1, 15, 0]]


def load_mmdet3d_weights(head, theirs):
    theirs, state = {name: torch.from_numpy(value) for name, value in theirs.items()}, {}

    def unit(ours, sources):
        for own, other in (
            ("conv.weight", "conv.weight"),
            ("norm.weight", "bn.weight"),
            ("norm.bias", "bn.bias"),
        ):
            state[f"{ours}.{own}"] = torch.cat([theirs[f"{source}.{other}"] for source in sources])

    unit("shared", ["shared_conv"])
    for group in range(6):
        ours, task = f"branches.{group}", f"task_heads.{group}"
        unit(f"{ours}.heatmap.0", [f"{task}.heatmap.0"])
        unit(f"{ours}.hidden", [f"{task}.{tower}.0" for tower in TOWERS.values()])
        state |= {
            f"{ours}.heatmap.1.{p}": theirs[f"{task}.heatmap.1.{p}"] for p in ("weight", "bias")
        }
        for name, tower in TOWERS.items():
            state[f"{ours}.finals.{name}.weight"] = (
                theirs[f"{task}.{tower}.1.weight"].permute(0, 2, 3, 1).flatten(1)
            )
            state[f"{ours}.finals.{name}.bias"] = theirs[f"{task}.{tower}.1.bias"]
    assert set(state) == set(dict(head.named_parameters()))
    head.load_state_dict(state, strict=False)


@pytest.mark.parametrize(("ours", "theirs"), [("rotated", "rotate"), ("circle", "circle")])
def test_targets_losses_and_boxes_equal_mmdetection3d(data, mmdet3d, ours, theirs):
    network = (
        load_settings("dataset=nuscenes", "head=center", f"head.nms.kind={ours}")
        .blueprint()
        .build()
    )
    reader = reader_of(
        "nuscenes", data / "nuscenes", ["scene-0523", "scene-0916"], "dataset.sweeps=1"
    )
    batch = Batch.of([reader.frame(10), reader.frame(60)])
    batch = batch.keep_boxes(network.task.grid.covers(batch.boxes))
    batch = replace(batch, velocity=batch.velocity.nan_to_num())  # its loss is NaN otherwise
    features = np.random.default_rng(0).standard_normal((2, 384, 128, 128), np.float32)
    expected = ask(
        "mmdet3d", "center_head", features=features, frames=plain_frames(batch), nms=theirs
    )
    head = network.head
    load_mmdet3d_weights(head, expected["weights"])

    heatmaps, cells, values = targets_of(head, batch)
    np.testing.assert_allclose(heatmaps, expected["heatmaps"], atol=1e-6)
    groups = torch.tensor([0, 1, 1, 2, 2, 3, 4, 4, 5, 5])[batch.labels]
    order = np.lexsort((batch.labels, batch.box_frames, groups))
    assert (cells[order] % 128**2).tolist() == expected["cells"].tolist()
    np.testing.assert_allclose(values[order], expected["values"], atol=1e-4)

    with torch.no_grad():
        outputs = head([torch.from_numpy(features)])
        terms, slots = head.loss(outputs, batch), head.decode(outputs)
    for name, suffix in (("heatmap", "loss_heatmap"), ("box", "loss_bbox")):
        total = sum(value for key, value in expected["losses"].items() if key.endswith(suffix))
        assert terms[name].item() == pytest.approx(total, rel=1e-4)
    for found, other in zip(
        slots.detections(network.task.class_names), expected["found"], strict=True
    ):
        mine, order = (
            np.lexsort((b[:, 0], labels))
            for b, labels in ((found.boxes, found.labels), (other["boxes"], other["labels"]))
        )
        assert len(found) == len(order) > 100
        assert_same_boxes(
            np.hstack([found.boxes, found.velocity])[mine], other["boxes"][order], 1e-3
        )
        np.testing.assert_allclose(found.scores[mine], other["scores"][order], atol=1e-5)


def test_the_distance_iou_term_equals_values_worked_out_by_hand():
    truth = torch.tensor([[0, 0, 0, 4, 2, 2, 0.0]]).expand(3, -1)
    found = truth + torch.tensor([[0.0], [2], [6]]) * torch.eye(7)[0]
    expected = [0, 1 - 8 / 24 + 4 / (36 + 4 + 4), 1 + 36 / (100 + 4 + 4)]
    assert distance_iou_loss(found, truth).tolist() == pytest.approx(expected)
