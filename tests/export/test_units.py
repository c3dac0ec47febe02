import pytest
import torch
from torch import nn

from pillars.export.graph_map import GraphMap
from pillars.export.units import TiledUnit, graph_unit
from pillars.layers import ConvUnit
from pillars.sparse import SparseMap, densify, join, project, rows_at


def unit_of(conv):
    unit = ConvUnit(conv).eval()
    nn.init.normal_(unit.norm.bias)
    return unit


@pytest.mark.parametrize("padding", [0, 1, 2])
@pytest.mark.parametrize("pillars", [0, 5, 180])
@torch.no_grad()
def test_tiles_and_all_that_a_head_does_equal_the_dense_layers(padding, pillars):
    torch.manual_seed(pillars)
    bev = SparseMap(torch.randn(pillars, 64), torch.randperm(360)[:pillars], (2, 10, 18))
    wide, down, up = (
        unit_of(nn.Conv2d(64, 80, 3, padding=padding)),
        unit_of(nn.Conv2d(80, 8, 3, 2, 1)),
        unit_of(nn.ConvTranspose2d(8, 5, 2, 2)),
    )
    scores, cells = nn.Linear(85, 3), torch.randint(8 * 16, (7, 9))

    def outputs(bev, wide, down, up):
        maps = [fine := wide(bev), up(down(fine))]
        return densify(join(maps)), project(maps, scores), rows_at(maps[1], cells)

    units = [graph_unit(unit) for unit in (wide, down, up)]
    assert isinstance(units[0], TiledUnit)
    found, expected = outputs(GraphMap.of(bev), *units), outputs(densify(bev), wide, down, up)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
