"""Every encoder and head under DDP, in one pair of processes, since starting them takes longest."""

import sys

import pytest
import torch
import torch.distributed as dist

from pillars import Objects, load_settings
from pillars.layers.norm import synchronise
from tests.helpers import batch_of, cloud, finish, start
from tests.test_family import CAR, SMALL_GRID, choices

CHOICES = [*(f"encoder={name}" for name in choices("encoder")), "head=pillar"]
FRAMES = [(cloud(2000), CAR), (cloud(500, 1), Objects.of()), (cloud(0), Objects.of())]


def gradients(frames):
    found = {}
    for choice in CHOICES:
        torch.manual_seed(0)
        run = network = load_settings(choice, SMALL_GRID).blueprint().build()
        if dist.is_initialized():
            synchronise(network)
            run = torch.nn.parallel.DistributedDataParallel(network)
        for batch in (batch_of(*chosen) for chosen in frames):
            outputs = run(batch.points, batch.point_frames, len(batch))
            sum(network.loss(outputs, batch).values()).backward()
        found[choice] = torch.cat([parameter.grad.flatten() for parameter in network.parameters()])
    return found


@pytest.mark.slow
def test_two_processes_get_the_gradients_of_one():
    processes = [start(rank, launcher=("-m", "tests.training.test_family_ddp")) for rank in (0, 1)]
    list(map(finish, processes))
    shared, alone = torch.load("gradients.pt"), gradients([FRAMES[:2], FRAMES[::2]])
    for choice in CHOICES:
        assert (shared[choice] - alone[choice]).norm() < 0.01 * alone[choice].norm(), choice


if __name__ == "__main__":
    rank = int(sys.argv[1])
    dist.init_process_group("gloo", store=dist.FileStore("store", 2), rank=rank, world_size=2)
    found = gradients([[FRAMES[rank]], [FRAMES[2 * rank]]])
    if rank == 0:
        torch.save(found, "gradients.pt")
    dist.destroy_process_group()
