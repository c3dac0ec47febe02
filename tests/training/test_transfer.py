import numpy as np
import pytest
import torch

from pillars import Detector, load_settings
from pillars.checkpoint import Checkpoint
from pillars.training.transfer import transfer_weights
from tests.helpers import TINY, assert_same_boxes, cloud, fitted_network


def test_classes_and_fields_are_matched_by_name(tiny_run):
    source = Checkpoint.load(tiny_run / "checkpoints/best.ckpt").network()
    target = (
        load_settings(
            *TINY,
            "dataset.classes=[Cyclist,Car,Pedestrian]",
            "dataset.fields=[x,y,z,extra,intensity]",
        )
        .blueprint()
        .build()
    )
    assert transfer_weights(source, target) == [
        "encoder.layers.0.linear.weight: 1 entries are not in both (extra)"
    ]
    points = cloud(3000, grid=source.task.grid)
    theirs, ours = (
        found.take(slice(10))
        for found in (
            Detector(source, adapt=False)(points),
            Detector(target, adapt=False)(np.insert(points, 3, 7, 1)),
        )
    )
    assert ours.names == theirs.names
    assert_same_boxes(ours.boxes, theirs.boxes, 1e-4)


def test_fine_tuning_lists_what_it_skipped(run, tiny_run):
    weights = tiny_run / "checkpoints/best.ckpt"
    printed = run(
        "train", *TINY, "head=center", f"weights={weights}", "optimizer.lr=0", "output=run"
    )
    assert "head.branches.0.scores.weight: not in this model" in printed
    name = "backbone.blocks.0.0.conv.weight"
    assert torch.equal(
        *(Checkpoint.load(path).weights[name] for path in (weights, "run/checkpoints/last.ckpt"))
    )


@pytest.mark.parametrize(("theirs", "ours"), [(True, False), (False, True), (True, True)])
def test_weights_keep_their_meaning_however_the_inputs_are_balanced(theirs, ours):
    source, (points, _) = fitted_network(f"encoder.balanced={theirs}")
    longer = "dataset.grid.range=[0,-20.48,-3,81.92,20.48,1]"
    target = load_settings(f"encoder.balanced={ours}", longer).blueprint().build().eval()
    transfer_weights(source, target)
    points = torch.tensor(points[points[:, 0] < 40])
    with torch.no_grad():
        before, after = (
            network.encoder(points, torch.zeros(len(points), dtype=torch.long), 1)[0].features
            for network in (source, target)
        )
    torch.testing.assert_close(after, before, atol=1e-4, rtol=1e-4)
