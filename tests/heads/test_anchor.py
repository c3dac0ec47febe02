import math

import numpy as np
import pytest
import torch

from benchmarks.peers import MMDET3D_WEIGHTS, ask, plain_frames
from pillars import InputError, Objects, load_settings
from pillars.checkpoint import Checkpoint
from pillars.geometry.boxes import aligned_footprints
from pillars.geometry.overlap import aligned_iou
from pillars.heads import AnchorHead, Anchors, MaxIouAssigner
from pillars.heads.box_coding import BoxCoder
from pillars.heads.selection import Selection
from pillars.stages import Level
from tests.helpers import CLASSES, GRID, assert_same_boxes, batch_of, cloud


@pytest.mark.parametrize("heading", ["direction", "vector"])
def test_boxes_decode_back_all_round_the_circle(heading):
    coder = BoxCoder(heading, 0.78539, velocity=True)
    edges = [0.78539 + k * math.pi + side for k in (-1, 0) for side in (-1e-3, 1e-3)]
    yaws = torch.tensor([*np.linspace(-3.14, 3.14, 50).tolist(), *edges])
    boxes = torch.cat(
        [torch.tensor([9, -2, -1, 4.2, 1.7, 1.4]).expand(len(yaws), 6), yaws[:, None]], 1
    )
    anchors = Anchors(GRID, 2, CLASSES, [0, 1, 2], [0, 1.57]).boxes(torch.arange(len(yaws)) * 31)
    residuals = coder.encode(boxes, boxes[:, :2], anchors)
    logits = torch.eye(2)[coder.bins(boxes)] if coder.has_bins else None
    assert_same_boxes(
        coder.decode(residuals, logits, anchors), torch.cat([boxes, boxes[:, :2]], 1).numpy(), 1e-4
    )


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("any_class", [False, True])
def test_windows_match_as_the_whole_matrix_does(seed, any_class):
    random = np.random.default_rng(seed)
    labels = random.integers(3, size=12)
    sizes = np.array([CLASSES[label].size for label in labels]) * random.uniform(0.6, 1.6, (12, 3))
    boxes = np.column_stack([cloud(12, seed)[:, :3], sizes, random.uniform(-4, 4, 12)])
    batch = batch_of(cloud(0), (cloud(0), Objects.of(boxes, labels)))
    anchors = Anchors(GRID, 1, CLASSES, [2, 0, 1], [0, 1.57])
    matches = MaxIouAssigner(any_class)(anchors, batch)

    index = torch.arange(anchors.per_frame)
    iou = aligned_iou(
        aligned_footprints(batch.boxes)[:, None], aligned_footprints(anchors.boxes(index))
    )
    iou *= (batch.labels[:, None] == anchors.kind_labels[index % 6]) | any_class
    upper, lower = anchors.thresholds[index % 6].T
    owner = torch.where(iou.amax(0) >= upper, iou.argmax(0), -1)
    for box, row in enumerate(iou):
        owner[(row == row.max()) & (row > 0)] = box
    assert torch.equal(matches.positives - anchors.per_frame, index[owner >= 0])
    assert torch.equal(matches.boxes, owner[owner >= 0])
    assert torch.equal(
        matches.ignored - anchors.per_frame, index[(owner < 0) & (iou.amax(0) >= lower)]
    )


def test_a_pedestrian_survives_the_car_that_it_overlaps():
    boxes = torch.tensor([[[0, 0, 0, 4, 2, 1.5, 0], [1, 0.5, 0, 0.8, 0.6, 1.7, 0]]])
    slots = Selection()(boxes, torch.tensor([[[0.9, 0], [0, 0.5]]]), [0, 1], CLASSES)
    assert slots.detections(["Car", "Pedestrian"])[0].names == ["Car", "Pedestrian"]


def test_targets_losses_and_ten_steps_equal_mmdetection3d(data, imported, mmdet3d):
    settings = load_settings(
        "dataset=kitti",
        f"dataset.root={data / 'kitti'}",
        "batch_size=2",
        "dataset.classes=[Pedestrian,Cyclist,Car]",
    )
    source, network = settings.build_datamodule(), Checkpoint.load(imported).network()
    pair, *later = list(source.sampler)[:10]
    batches = [source.training_batches[draws] for draws in [pair, *(own[:1] for own in later)]]
    batches = [batch.keep_boxes(network.task.grid.covers(batch.boxes)) for batch in batches]
    theirs = ask(
        "mmdet3d",
        "train",
        weights=str(MMDET3D_WEIGHTS),
        batches=list(map(plain_frames, batches)),
        with_targets=True,
    )

    head, first, expected = network.head, batches[0], theirs["targets"]
    anchors = head.branches[0].anchors
    matches = head.build_targets.assigner(anchors, first)
    boxes = first.boxes[matches.boxes]
    assert len(expected["positives"]) > 100
    assert matches.positives.tolist() == expected["positives"].tolist()
    assert matches.ignored.tolist() == expected["ignored"].tolist()
    assert first.labels[matches.boxes].tolist() == expected["labels"].tolist()
    assert head.coder.bins(boxes).tolist() == expected["bins"].tolist()
    residuals = head.coder.encode(boxes, None, anchors.boxes(matches.positives))
    np.testing.assert_allclose(residuals, expected["residuals"], atol=1e-5)

    optimiser = torch.optim.AdamW(network.parameters(), 1e-3, (0.95, 0.99), weight_decay=0.01)
    names = {"classification": "loss_cls", "box": "loss_bbox", "direction": "loss_dir"}
    for step, (batch, expected) in enumerate(zip(batches, theirs["losses"], strict=True)):
        terms = network.loss(network.outputs(batch), batch)
        ours = {names[name]: term.item() for name, term in terms.items()}
        assert ours == pytest.approx(
            {name: expected[name] for name in ours}, rel=0.01 if step else 1e-4
        )
        optimiser.zero_grad()
        sum(terms.values()).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 35)
        optimiser.step()


def test_anchors_for_another_grid_are_refused():
    with pytest.raises(InputError, match="anchor_range=null"):
        AnchorHead([Level(8, 2)], GRID, CLASSES, anchor_range=[0, -39.68, 69.12, 39.68])


def test_groups_are_scored_in_one_pass_as_each_is_alone():
    torch.manual_seed(0)
    head = AnchorHead([Level(5, 2), Level(3, 2)], GRID, CLASSES, grouped=True)
    maps = [torch.randn(2, channels, 16, 24) for channels in (5, 3)]
    for together, branch in zip(head(maps), head.branches, strict=True):
        torch.testing.assert_close(together.logits, branch(maps).logits)
