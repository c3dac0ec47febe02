import pickle

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from pillars import InputError, load_settings
from pillars.datamodules.sampling import BatchLayout, TrainingSampler, evaluation_batches


def steps_of(size, processes, most, start=0):
    """The draws of each optimiser step, over all processes and passes."""
    layout = BatchLayout.of(size, processes, most)
    sampler, ranks = TrainingSampler(50, layout, seed=3), []
    sampler.steps_taken = lambda: start
    for sampler.rank in range(processes):
        ranks.append(list(sampler))
    assert all(len(batch) > 0 for rank in ranks for batch in rank)
    assert sum(map(layout.weight, range(layout.passes))) == pytest.approx(layout.passes)
    starts = range(0, len(ranks[0]), layout.passes)
    return [
        sorted(d for rank in ranks for batch in rank[s : s + layout.passes] for d in batch)
        for s in starts
    ]


@pytest.mark.parametrize("processes", [2, 3, 5, 16])
@pytest.mark.parametrize("most", [1, 3, 16])
def test_the_global_batch_holds_on_any_number_of_devices(processes, most):
    steps = steps_of(16, processes, most)
    assert steps == steps_of(16, 1, 16)
    assert {len(step) for step in steps} == {16}
    assert {draw.frame for step in steps for draw in step} == set(range(50))


def test_an_epoch_is_picked_up_midway_and_differs_from_the_last():
    assert steps_of(16, 2, 4, start=6) == steps_of(16, 1, 16, start=4)[2:]
    assert [d.frame for d in steps_of(16, 1, 16, start=4)[0]] != [
        d.frame for d in steps_of(16, 1, 16)[0]
    ]


def test_more_devices_than_frames_in_a_batch_is_refused():
    with pytest.raises(InputError, match="batch_size=2"):
        BatchLayout.of(2, 3, 4)


def test_balancing_gives_a_rare_class_an_equal_share():
    counts = np.zeros((200, 3), int)
    counts[:190, 0] = counts[190:, 1] = 1
    draws = [
        d.frame for batch in TrainingSampler(200, BatchLayout.of(4, 1, 4), 0, counts) for d in batch
    ]
    assert (len(draws), sum(frame >= 190 for frame in draws)) == (200, 100)


@pytest.mark.parametrize(("frames", "processes"), [(5, 2), (5, 3), (1, 2), (9, 1)])
def test_every_process_evaluates_equally_many_batches(frames, processes):
    ranks = [evaluation_batches(range(frames), 2, processes, rank) for rank in range(processes)]
    assert len(set(map(len, ranks))) == 1
    assert {draw.frame for rank in ranks for batch in rank for draw in batch} == set(range(frames))


@pytest.mark.slow
@pytest.mark.parametrize("dataset", ["kitti", "nuscenes", "waymo_v2"])
def test_spawned_workers_load_the_same_batches_and_copy_no_cache(request, dataset):
    root = request.getfixturevalue(dataset)
    settings = load_settings(
        f"experiment={dataset.removesuffix('_v2')}_small", f"dataset.root={root}"
    )
    data = settings.build_datamodule()
    draws = list(data.sampler)
    here = [data.training_batches[batch] for batch in draws]
    assert len(pickle.dumps(data.training_batches)) < 20_000
    loader = DataLoader(
        data.training_batches,
        batch_size=None,
        sampler=draws,
        num_workers=1,
        multiprocessing_context="spawn",
    )
    for ours, theirs in zip(here, loader, strict=True):
        assert torch.equal(ours.points, theirs.points) and torch.equal(ours.boxes, theirs.boxes)
