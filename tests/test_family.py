"""Every encoder, head, dataset and experiment, as the command line composes them."""

from pathlib import Path

import numpy as np
import pytest
import torch

from pillars import Detector, Objects, load_settings
from pillars.checkpoint import Checkpoint
from pillars.plugins import installed_sources
from tests.helpers import batch_of, cloud


def choices(group):
    return [choice.name for choice in installed_sources()[0].choices() if choice.group == group]


CAR = Objects.of([[5, 1, -1, 3.9, 1.6, 1.5, 0.3]], [0])
SMALL_GRID = "dataset.grid.range=[0,-5.12,-3,10.24,5.12,1]"


@pytest.mark.parametrize("head", choices("head"))
@pytest.mark.parametrize("encoder", choices("encoder"))
def test_every_pair_trains_saves_and_predicts(encoder, head):
    settings = [f"encoder={encoder}", f"head={head}", "head.nms.score_threshold=0"]
    blueprint = load_settings(*settings, SMALL_GRID, "head.nms.candidates=20").blueprint()
    torch.manual_seed(0)
    network, points = blueprint.build(), cloud(600)
    spoilt = np.vstack([points, [[1, 1, np.nan, 0], [np.inf, 0, 0, 0], [1, 1, 0, np.nan]]])
    for batch in (batch_of((spoilt, CAR), points[:0]), batch_of(points[:0])):
        network.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=len(batch) > 1):
            outputs = network.outputs(batch)
        sum(network.loss(outputs, batch).values()).backward()
        # DDP needs a gradient for every parameter, whatever the batch.
        assert all(parameter.grad.isfinite().all() for parameter in network.parameters())

    Checkpoint(blueprint, network.state_dict(), Path("model.ckpt")).save()
    with torch.no_grad():
        slots = network.decode(network.eval().outputs(batch_of(cloud(300, 1), points)))
    found = Detector.load("model.ckpt", adapt=False)(spoilt)
    assert found.scores[0] == pytest.approx(slots.scores[1].max().item(), abs=1e-4)


@pytest.mark.parametrize("dataset", ["kitti", "nuscenes", "waymo"])
@pytest.mark.parametrize("choice", [*(f"encoder={e}" for e in choices("encoder")), "head=pillar"])
def test_one_choice_alone_fits_any_dataset(choice, dataset):
    with torch.device("meta"):
        network = load_settings(f"dataset={dataset}", choice).blueprint().build()
    assert network.backbone.outputs[0].stride * network.task.grid.pillar_size < 0.81
