import pytest
import torch
from torch import nn

from pillars.sparse import SparseMap, convolve, densify


@pytest.mark.parametrize("stride", [1, 2, 3])
@pytest.mark.parametrize("occupied", [0, 1, 90])
def test_a_sparse_convolution_equals_the_dense_one(stride, occupied):
    torch.manual_seed(0)
    features = torch.randn(occupied, 4, requires_grad=True)
    bev, conv = (
        SparseMap(features, torch.randperm(140)[:occupied], (2, 7, 10)),
        nn.Conv2d(4, 5, 3, stride, 1),
    )
    outcomes = [
        (y, torch.autograd.grad(y.square().sum(), [features, *conv.parameters()]))
        for y in (convolve(bev, conv), conv(densify(bev)))
    ]
    torch.testing.assert_close(*outcomes, atol=1e-4, rtol=1e-4)
