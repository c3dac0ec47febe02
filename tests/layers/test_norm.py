from contextlib import nullcontext

import pytest
import torch
from torch import nn

from pillars.layers import ConvUnit, conv3x3
from pillars.layers.norm import BatchNorm
from pillars.layers.recompute import recomputing
from tests.helpers import without_kernels


def _outcome(module, x, forward):
    x = x.clone().requires_grad_()
    y = forward(x)
    y.backward(torch.arange(y.numel()).reshape(y.shape).cos())
    buffers = [buffer for buffer in module.buffers() if buffer.is_floating_point()]
    return [y, x.grad, *(parameter.grad for parameter in module.parameters()), *buffers]


@pytest.mark.parametrize("shape", [(50, 6), (2, 6, 5, 7), (3, 6, 200, 170)])
@pytest.mark.parametrize("path", [nullcontext, without_kernels])
def test_it_equals_torch(shape, path):
    torch.manual_seed(0)
    ours = BatchNorm(6, relu=True).double()
    theirs = (nn.BatchNorm1d if len(shape) == 2 else nn.BatchNorm2d)(6, 1e-3, 0.01).double()
    nn.init.normal_(ours.weight), nn.init.normal_(ours.bias)
    theirs.load_state_dict(ours.state_dict())
    x = torch.randn(shape).double() + 3
    with path():
        found = _outcome(ours, x, ours)
    torch.testing.assert_close(found, _outcome(theirs, x, lambda x: theirs(x).relu()))


@pytest.mark.parametrize("path", [nullcontext, without_kernels])
def test_a_counted_row_is_that_many_rows(path):
    torch.manual_seed(0)
    counts, x = torch.tensor([1, 0, 5, 2, 1]), torch.randn(5, 3)
    firsts, counted = (counts.cumsum(0) - counts)[counts > 0], counts > 0
    ours, theirs = BatchNorm(3), nn.BatchNorm1d(3, 1e-3, 0.01)
    with path():
        found = _outcome(ours, x, lambda x: ours(x, counts.float())[counted])
    torch.testing.assert_close(
        found,
        _outcome(theirs, x, lambda x: theirs(x.repeat_interleave(counts, 0))[firsts]),
    )


def test_recomputing_changes_no_gradient():
    def outcome(context):
        torch.manual_seed(0)
        units = nn.Sequential(ConvUnit(conv3x3(3, 4)), ConvUnit(conv3x3(4, 4)))
        with context:
            return _outcome(
                units, torch.randn(2, 3, 6, 9), lambda x: units(x).permute(0, 2, 3, 1) ** 2
            )

    torch.testing.assert_close(outcome(recomputing()), outcome(torch.enable_grad()), rtol=0, atol=0)
