"""Whatever the layer, the fast paths give the dense layer's values."""

import random
from copy import deepcopy

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from pillars import Detector
from pillars.backbones import PyramidBackbone
from pillars.export.graph_map import GraphMap
from pillars.export.units import graph_unit
from pillars.inference.units import FastUnit
from pillars.layers import ConvUnit, conv3x3
from pillars.sparse import CompactMap, SparseMap, compact, densify, join, matrix, project, rows_at
from tests.helpers import assert_same_boxes, fitted_network

SHAPE = 2, 14, 19


def random_conv(chance, width):
    """Half the layers are of the shapes that the fast path takes, or one step from them."""

    def pair(*values):
        first = chance.choice(values)
        return first, first if chance.random() < 0.85 else chance.choice(values)

    size, stride = pair(1, 2, 3, 3, 4, 5), pair(1, 1, 2, 3)
    options = {"padding": pair(0, 0, 1, 1, 2, 3), "bias": chance.random() < 0.5}
    options |= {"dilation": pair(*[1] * 7, 2), "groups": chance.choice([*[1] * 7, 2, width])}
    if chance.random() < 0.3:
        size = chance.choice([stride, stride, size])
        options["padding"] = tuple(
            min(p, k // 2) for p, k in zip(options["padding"], size, strict=True)
        )
        options["output_padding"] = chance.choice([0, 0, 0, min(stride) - 1])
        return nn.ConvTranspose2d(width, width, size, stride, **options)
    if stride == (1, 1) and chance.random() < 0.3:
        options["padding"] = chance.choice(["same", "valid"])
    mode = chance.choice([*["zeros"] * 7, "replicate", "reflect", "circular"])
    return nn.Conv2d(width, width, size, stride, padding_mode=mode, **options)


def unit_of(conv):
    unit = ConvUnit(conv)
    for tensor in (unit.norm.bias, unit.norm.running_mean):
        nn.init.normal_(tensor)
    return unit


def scene(width, dtype=torch.float32):
    features = torch.randn(30, width, dtype=dtype, requires_grad=True)
    return SparseMap(features, torch.randperm(2 * 14 * 19)[:30], SHAPE)


def outcome(layers, bev, prepare):
    layers = deepcopy(layers)
    output = densify(layers(prepare(bev)))
    total = (output * torch.randn(output.shape, generator=torch.manual_seed(1))).sum()
    return (
        output,
        torch.autograd.grad(total, [bev.features, *layers.parameters()]),
        [*layers.buffers()],
    )


def converted(layers, convert):
    units = {id(m): convert(m) for m in layers.modules() if isinstance(m, ConvUnit)}
    return deepcopy(layers, units).eval()


def packed(unit):
    return unit.folded() if unit.window() is None else FastUnit(unit, unit.window(), torch.float32)


def assert_every_path_is_right(layers, width):
    exact, bev = deepcopy(layers).double(), scene(width, torch.double)
    ours, plain = (outcome(exact, bev, prepare) for prepare in (compact, densify))
    torch.testing.assert_close(ours, plain, rtol=1e-6, atol=1e-6)
    fast, exported = converted(layers, packed), converted(layers, graph_unit)
    with torch.no_grad():
        for bev in (scene(width), scene(width)):  # the second meets what the first has cached
            bev = SparseMap(bev.features.detach(), bev.cells, bev.shape)
            expected = layers.eval()(densify(bev))
            torch.testing.assert_close(densify(fast(compact(bev))), expected, rtol=1e-4, atol=1e-4)
            found = densify(exported(GraphMap.of(bev)))
            torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("seed", range(8))
def test_any_convolution_gives_the_dense_values_and_gradients(seed):
    chance, covered = random.Random(seed), 0
    torch.manual_seed(seed)
    for _ in range(25):
        width = chance.choice([4, 4, 32])
        convs = [conv3x3(width, width), random_conv(chance, width), conv3x3(width, width)]
        layers = nn.Sequential(*map(unit_of, convs[chance.randrange(2) :]))
        covered += layers[-2].window() is not None
        assert_every_path_is_right(layers, width)
    assert 3 <= covered <= 22


class Standardised(nn.Conv2d):
    def forward(self, bev):
        return self._conv_forward(bev, self.weight - self.weight.mean(), self.bias)


def with_norm(norm):
    unit = unit_of(conv3x3(4, 4))
    unit.norm = norm
    return unit


def without_relu():
    unit = unit_of(conv3x3(4, 4))
    unit.norm.relu = False
    return unit


@pytest.mark.parametrize(
    "odd",
    [
        lambda: unit_of(Standardised(4, 4, 3, padding=1)),
        lambda: with_norm(nn.GroupNorm(2, 4)),
        without_relu,
    ],
)
def test_a_changed_unit_runs_as_it_is_written(odd):
    torch.manual_seed(0)
    assert_every_path_is_right(nn.Sequential(unit_of(conv3x3(4, 4)), odd()), 4)


def in_place(block, a, b):
    b += a
    b.relu_()
    return b


def through_a_view(block, a, b):
    b = b + a
    b[:, :2].mul_(2)
    return block.last(b)


COMPACT = {
    "sum": lambda block, a, b: block.last(a + b),
    "sum and relu": lambda block, a, b: nn.ReLU(inplace=True)(F.relu(torch.add(b, a)).relu() + a),
    "in place": lambda block, a, b: block.last(in_place(block, a, a + b)),
    "one unit twice": lambda block, a, b: block.last(b) + block.last(block.other(a)),
}
DENSE = {
    "product": lambda block, a, b: block.last(2 * a * b.sigmoid() - 1),
    "cat": lambda block, a, b: torch.cat([a, b], dim=1),
    "gate": lambda block, a, b: block.last(a * b.mean((2, 3), keepdim=True)),
    "plain layer": lambda block, a, b: F.max_pool2d(block.last.conv(b) if block.training else b, 2),
    "view": through_a_view,
    "mixed join": lambda block, a, b: join([a, densify(b)]),
    "mixed projection": lambda block, a, b: project([a, densify(b)], block.linear),
    "projection": lambda block, a, b: project([a, b], block.linear),
    "rows": lambda block, a, b: rows_at(a, torch.arange(40)) + rows_at(b, torch.arange(40)),
}


class Block(nn.Module):
    def __init__(self, combine):
        super().__init__()
        self.first, self.other, self.last = (unit_of(conv3x3(4, 4)) for _ in range(3))
        self.linear, self.combine = nn.Linear(8, 3), combine

    def forward(self, bev):
        unused = 0 * sum(parameter.sum() for parameter in self.parameters())
        self.result = self.combine(self, bev, self.first(bev))
        return densify(self.result) + unused


@pytest.mark.parametrize("name", COMPACT | DENSE)
@pytest.mark.parametrize("after_a_unit", [False, True])
def test_tensor_operations_on_maps_are_right_and_residual_sums_stay_compact(name, after_a_unit):
    torch.manual_seed(0)
    block = Block((COMPACT | DENSE)[name])
    assert_every_path_is_right(nn.Sequential(*[unit_of(conv3x3(4, 4))][:after_a_unit], block), 4)
    if name in COMPACT:
        block(compact(SparseMap(torch.ones(1, 4), torch.tensor([140]), SHAPE)))
        assert isinstance(block.result, CompactMap) and len(block.result.rows) < 100


def test_a_subclass_keeps_the_fast_path_unless_it_replaces_forward():
    class Kept(PyramidBackbone): ...

    class Mixin:
        def forward(self, maps): ...

    class Replaced(Mixin, Kept): ...

    class Declared(Replaced):
        takes_compact = True

    assert [kind.takes_compact for kind in (Kept, Replaced, Declared)] == [True, False, True]


@pytest.mark.parametrize("name", ["_linear_pointwise", "_reorder_convolution_weight"])
def test_it_falls_back_if_torch_drops_a_private_operator(name, monkeypatch, request):
    network, (points, _) = fitted_network()
    expected = Detector(deepcopy(network))(points)

    def forget():
        for check in (matrix.has_onednn, matrix.has_bf16, matrix.has_int8):
            check.cache_clear()

    forget(), request.addfinalizer(forget)
    monkeypatch.setattr(torch.ops.mkldnn, name, None)
    with pytest.warns(UserWarning, match="fp32"):
        found = Detector(network, precision="int8")(points)
    assert_same_boxes(found.boxes[:5], expected.boxes[:5], 1e-3)
