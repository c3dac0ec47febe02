import pytest
import torch

from pillars import Grid, InputError

KITTI = Grid([0, -39.68, -3, 69.12, 39.68, 1], 0.16)


def test_the_minimum_is_inside_the_maximum_outside_and_nothing_wraps():
    ys = [-39.68, 39.68, 39.679996, float("nan")]
    cells = KITTI.cells(torch.tensor([[0, y, 0, 0] for y in ys]))
    assert cells.tolist() == [0, -1, 495 * 432, -1]


def test_rounding_in_the_range_is_forgiven():
    grid = Grid([-74.88, -74.88, -2, 74.88, 74.88, 4], 0.32)
    grid.require_stride(4)
    assert (grid.width, grid.height) == (468, 468)


@pytest.mark.parametrize(
    ("x_range", "stride", "advice"),
    [((-10, 40), 1, r"312\.5 pillars.*-10 to 39\.92 m"), ((-40, 40), 8, r"496 cells.*504 cells")],
)
def test_a_range_that_does_not_divide_gets_the_nearest_that_do(x_range, stride, advice):
    with pytest.raises(InputError, match=advice):
        Grid([x_range[0], -39.68, -3, x_range[1], 39.68, 1], 0.16).require_stride(stride)


@pytest.mark.parametrize("size", [0, -1, 1e-5, float("nan")])
def test_absurd_pillars_are_refused(size):
    with pytest.raises(InputError, match="pillar_size"):
        Grid(KITTI.range, size)


@pytest.mark.parametrize("size", [0.16, 0.2, 0.075])
def test_a_graph_that_multiplies_by_the_reciprocal_gets_the_same_cells(size, monkeypatch):
    grid = Grid([0, -38.4, -3, 76.8, 38.4, 1], size)
    metres = torch.arange(76_800) / 1000  # as sensors round them
    points = torch.stack([metres, metres - 38.4, 0 * metres], 1)
    expected = grid.cells(points)
    monkeypatch.setattr(torch.Tensor, "__truediv__", lambda self, other: self * (1 / other))
    assert not torch.equal(grid.cells(points), expected)
    monkeypatch.setattr(torch.compiler, "is_compiling", lambda: True)
    assert torch.equal(grid.cells(points), expected)
