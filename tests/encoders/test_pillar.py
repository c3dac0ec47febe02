import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from pillars import Grid
from pillars.encoders import PillarEncoder
from pillars.encoders.caps import Caps
from pillars.encoders.grouping import group_points
from tests.helpers import GRID, XYZI, batch_of, cloud


def one_by_one(points, max_points, max_pillars, stop):
    """The original voxeliser's loop -> cell: the rows that it keeps."""
    pillars = {}
    for row, cell in enumerate(GRID.cells(torch.from_numpy(points)).tolist()):
        if cell >= 0 and cell not in pillars and len(pillars) == max_pillars:
            if stop:
                break
        elif cell >= 0 and len(pillars.setdefault(cell, [])) < max_points:
            pillars[cell].append(row)
    return pillars


def crowded(seed):
    points = cloud(900, seed) * np.float32([0.2, 0.3, 1.2, 1])  # some leave the range
    return points[np.random.default_rng(seed).permutation(900)]


@pytest.mark.parametrize("rule", ["first", "stop"])
@pytest.mark.parametrize("max_pillars", [1, 60, 10**6])
def test_caps_equal_a_loop_over_the_points(rule, max_pillars):
    clouds = [crowded(0), crowded(1)[:0], crowded(2)]
    batch = batch_of(*clouds)
    pillars = group_points(batch.points, batch.point_frames, 3, GRID, Caps(3, max_pillars, rule))
    for frame, points in enumerate(clouds):
        kept = sorted(
            r for rows in one_by_one(points, 3, max_pillars, rule == "stop").values() for r in rows
        )
        assert pillars.kept[batch.point_frames == frame].nonzero()[:, 0].tolist() == kept
    assert pillars.capped == (GRID.cells(batch.points) >= 0).sum() - pillars.kept.sum()


@pytest.mark.parametrize("rule", ["first", "stop", "random"])
def test_the_static_grouping_equals_the_kernels(rule):
    batch = batch_of(crowded(0), crowded(1)[:0], crowded(2))
    arguments = batch.points, batch.point_frames, 3, GRID, Caps(3, 60, rule)
    compact = group_points(*arguments)
    static = torch.compile(group_points, backend="eager", fullgraph=True)(*arguments)
    assert len(static.cells) == len(batch.points) and torch.equal(static.kept, compact.kept)
    assert torch.equal(static.cells[static.cells < 3 * GRID.height * GRID.width], compact.cells)
    assert torch.equal(static.of_point[static.kept], compact.of_point[compact.kept])


def test_the_random_cap_loses_no_side_of_the_scene_and_repeats():
    points = cloud(4000)
    batch = batch_of(points[points[:, 0].argsort()])
    first, again = (
        group_points(batch.points, batch.point_frames, 1, GRID, Caps(2, 400)) for _ in "12"
    )
    assert len(first.cells) == 400 and torch.equal(first.kept, again.kept)
    assert np.bincount(first.cells % GRID.width // 12).min() > 70


def test_by_default_no_point_in_range_is_dropped():
    batch = batch_of(np.tile(cloud(1), (5000, 1)))
    assert group_points(batch.points, batch.point_frames, 1, GRID, Caps()).kept.all()


@pytest.mark.parametrize("channels", [[8], [8, 6]])
@pytest.mark.parametrize("training", [True, False])
def test_padded_slots_equal_a_padded_block(channels, training):
    torch.manual_seed(0)
    encoder = PillarEncoder(
        GRID,
        XYZI,
        channels=channels,
        max_points=9,
        cap_rule="first",
        padded_slots=True,
        balanced=False,
    )
    for layer in encoder.train(training).layers:
        torch.nn.init.normal_(layer.norm.bias)
    twin, points = copy.deepcopy(encoder), crowded(0)
    batch = batch_of(points)
    (ours,) = encoder(batch.points, batch.point_frames, 1)
    assert np.array_equal(batch.points, points)

    pillars = sorted(one_by_one(points, 9, None, False).items())
    block = torch.zeros(len(pillars), 9, 10)
    for slots, (cell, rows) in zip(block, pillars, strict=True):
        own, centre = batch.points[rows], GRID.centres(torch.tensor([cell]))
        slots[: len(rows)] = torch.cat(
            [own, own[:, :3] - own[:, :3].mean(0), own[:, :3] - centre], 1
        )
    for layer in twin.layers:
        norm = layer.norm
        statistics = (
            norm.running_mean,
            norm.running_var,
            norm.weight,
            norm.bias,
            training,
            0.01,
            1e-3,
        )
        block = (
            F.batch_norm(layer.linear(block).transpose(1, 2), *statistics).transpose(1, 2).relu()
        )
        theirs = block.amax(1)
        block = torch.cat([block, theirs[:, None].expand_as(block)], 2)

    ours.features.square().mean().backward(), theirs.square().mean().backward()
    assert ours.cells.tolist() == [cell for cell, _ in pillars]
    torch.testing.assert_close(ours.features, theirs, atol=1e-4, rtol=1e-4)
    for a, b in zip(encoder.parameters(), twin.parameters(), strict=True):
        torch.testing.assert_close(a.grad, b.grad, atol=1e-4, rtol=1e-3)


def test_balanced_features_do_not_depend_on_the_size_of_the_scene():
    features = []
    for factor in (1, 1 / 64):
        torch.manual_seed(0)
        grid = Grid(np.multiply(GRID.range, factor), GRID.pillar_size * factor)
        batch = batch_of(cloud(3000) * np.float32([factor, factor, factor, 1]))
        (bev,) = PillarEncoder(grid, XYZI, balanced=True)(batch.points, batch.point_frames, 1)
        features.append(bev.features)
    torch.testing.assert_close(*features, atol=1e-4, rtol=1e-4)
