"""Collectives that do the obvious thing in a single process."""

import os
from collections.abc import Callable
from typing import Any

import torch.distributed as dist
from torch import Tensor

from pillars.errors import InputError, RunStopped


def world_size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def is_first_process() -> bool:
    """Whether this is rank 0. Before the processes have met, the launcher's variables tell."""
    if world_size() > 1:
        return dist.get_rank() == 0
    names = ["RANK"] if "RANK" in os.environ else ["LOCAL_RANK", "NODE_RANK", "SLURM_PROCID"]
    return all(os.environ.get(name, "0") == "0" for name in names)


def summed(tensor: Tensor) -> Tensor:
    """The sum over processes, without a gradient."""
    if world_size() == 1:
        return tensor.detach()
    total = tensor.detach().clone()
    dist.all_reduce(total)
    return total


def normaliser(count: Tensor) -> Tensor:
    """What to divide a loss summed over `count` things by, so that once DDP has averaged the
    gradients it is their mean over all processes."""
    return summed(count.float()).clamp(min=1) / world_size()


def gathered[T](value: T) -> list[T]:
    """Every process's value on the first one, and an empty list on the others."""
    if world_size() == 1:
        return [value]
    values: list[Any] | None = [None] * world_size() if is_first_process() else None
    dist.gather_object(value, values)
    return values or []


def on_first_process[T](work: Callable[[], T]) -> T:
    """Do `work` once and hand its result, or its failure, to every process."""
    if world_size() == 1:
        return work()
    outcome: list[Any] = [None, None]
    if is_first_process():
        try:
            outcome[0] = work()
        except (InputError, OSError) as error:
            outcome[1] = str(error)
    dist.broadcast_object_list(outcome)
    if outcome[1] is not None:
        raise RunStopped(outcome[1])
    return outcome[0]
