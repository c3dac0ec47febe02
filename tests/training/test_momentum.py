import torch
from torch import nn

from pillars.training.momentum import MomentumWarmup


def test_it_equals_a_falling_momentum():
    torch.manual_seed(0)
    ours, theirs = nn.BatchNorm1d(3, momentum=0.1), nn.BatchNorm1d(3)
    warmup = MomentumWarmup([ours])
    for passes in range(120):
        x, theirs.momentum = torch.randn(9, 3) * 3 + passes, max(0.1, 10 / (10 + passes))
        warmup.before_pass(passes)
        ours(x), theirs(x)
        warmup.after_pass()
        torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=1e-4, atol=1e-5)
    assert ours.momentum == 0.1
