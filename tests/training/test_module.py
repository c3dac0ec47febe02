import torch

from pillars import train
from tests.helpers import TINY, weights_in


def test_frozen_batchnorm_stops_the_statistics_but_not_the_weights():
    """Two epochs of three steps, with a validation between the frozen ones."""
    ends = [
        weights_in(train(*TINY, f"frozen_batchnorm={share}", f"output={share}").folder)
        for share in (0, 0.7)
    ]
    norm = "network.backbone.blocks.0.0.norm"
    assert [int(end[f"{norm}.num_batches_tracked"]) for end in ends] == [6, 2]
    assert not torch.equal(ends[1][f"{norm}.weight"], torch.ones_like(ends[1][f"{norm}.weight"]))
