import pickle
from functools import partial

import numpy as np
import pytest
import torch

from pillars import Detector, Objects
from pillars.backbones import PyramidBackbone
from pillars.blueprint import Blueprint, Part
from pillars.encoders import PillarEncoder
from pillars.heads import AnchorHead, CenterHead
from pillars.task import Task
from tests.helpers import CLASSES, GRID, batch_of, cloud

HEADS = {
    "anchor": Part(AnchorHead, {}),
    "overlap": Part(AnchorHead, {"scores_overlap": True, "velocity": True}),
    "grouped": Part(
        AnchorHead, {"grouped": True, "channels": 8, "velocity": True, "heading": "vector"}
    ),
    "center": Part(
        CenterHead,
        {"velocity": True, "rectify": 0.5, "weights": {"diou": 0.25}, "nms": {"kind": "circle"}},
    ),
}
CAR = [5, 1, -1, 3.9, 1.6, 1.5, 0.3]
NOTHING = np.zeros((0, 4), np.float32)


def network_with(head, classes=CLASSES):
    torch.manual_seed(0)
    backbone = {"channels": [8, 8], "layers": [2, 1], "strides": [1, 2], "output_channels": 8}
    encoder = Part(PillarEncoder, {"channels": [8, 8]})
    return Blueprint(
        Task(GRID, classes), encoder, Part(PyramidBackbone, backbone), HEADS[head]
    ).build()


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize(
    "frames",
    [
        [NOTHING],
        [cloud(1)],
        [cloud(300), cloud(300, 1), cloud(9) + 100, NOTHING],
        [(cloud(300), Objects.of([np.add(CAR, [100, 0, 0, 0, 0, 0, 0])], [0]))],
        [(NOTHING, Objects.of([CAR], [0], velocity=np.nan))],
    ],
    ids=["no points", "one point", "last clouds empty", "box out of range", "unknown velocity"],
)
def test_empty_things_are_ordinary(head, frames):
    network, batch = network_with(head), batch_of(*frames)
    terms = network.loss(network.outputs(batch), batch)
    sum(terms.values()).backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())
    assert all(buffer.isfinite().all() for buffer in network.buffers())
    assert (terms["box"] > 0) == bool(GRID.covers(batch.boxes).any())
    assert len(
        Detector(network, adapt=False)(
            [batch.points[batch.point_frames == i] for i in range(len(batch))]
        )
    ) == len(batch)


@pytest.mark.parametrize("head", HEADS)
def test_losses_stay_fp32_under_bf16(head):
    network, batch = network_with(head), batch_of((cloud(2000), Objects.of([CAR], [0], [[1, 2]])))
    exact = network.loss(network.outputs(batch), batch)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = network.loss(network.outputs(batch), batch)
    sum(mixed.values()).backward()
    torch.testing.assert_close(mixed, exact, rtol=0.1, atol=0.02)


@pytest.mark.gpu
@pytest.mark.parametrize("head", HEADS)
def test_a_gpu_agrees_with_the_cpu(head):
    batch = batch_of((cloud(2000), Objects.of([CAR], [0], [[1, 2]])), NOTHING)
    outcomes = []
    for device in ("cpu", "cuda"):
        network, moved = network_with(head).to(device), batch.to(device)
        outputs = network.outputs(moved)
        terms = network.loss(outputs, moved)
        sum(terms.values()).backward()
        gradient = network.encoder.layers[0].linear.weight.grad
        outcomes.append([terms, gradient / gradient.norm(), network.decode(outputs).scores.amax(1)])
    torch.testing.assert_close(*outcomes, rtol=0.02, atol=0.02, check_device=False)


@pytest.mark.slow
@pytest.mark.parametrize("head", ["anchor", "center"])
def test_compiled_training_gives_the_same_gradients(head, monkeypatch):
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="aot_eager"))
    batch, gradients = batch_of((cloud(2000), Objects.of([CAR], [0], [[1, 2]]))), []
    for compiled in (False, True):
        network = network_with(head)
        if compiled:
            network.compile_dense_stages()
        sum(network.loss(network.outputs(batch), batch).values()).backward()
        gradients.append(torch.cat([p.grad.flatten() for p in network.parameters()]))
    assert (gradients[0] - gradients[1]).norm() < 1e-3 * gradients[0].norm()
    assert Detector(network, adapt=False)(cloud(2000)).boxes.shape[1:] == (7,)  # as validation does


@pytest.mark.parametrize("head", HEADS)
def test_targets_from_a_worker_give_the_same_loss_until_the_labels_are_replaced(head):
    outside = [99, 0, *CAR[2:]]
    network, batch = network_with(head), batch_of((cloud(2000), Objects.of([CAR, outside], [0, 0])))
    outputs, prepared = (
        network.outputs(batch),
        pickle.loads(pickle.dumps(network.batch_preparer()))(batch),
    )
    assert prepared.targets is not None and len(prepared.boxes) == 1
    torch.testing.assert_close(network.loss(outputs, prepared), network.loss(outputs, batch))
    assert network.loss(outputs, prepared.keep_boxes(torch.tensor([False])))["box"] == 0


@pytest.mark.gpu
def test_labels_that_are_changed_on_the_gpu_are_the_ones_learned():
    network, batch = network_with("anchor"), batch_of((cloud(2000), Objects.of([CAR], [0])))
    moved = network.batch_preparer()(batch).to("cuda")
    outputs = network.to("cuda").outputs(moved)
    assert network.loss(outputs, moved)["box"] > 0
    moved.boxes.add_(99)
    assert network.loss(outputs, moved)["box"] == 0
