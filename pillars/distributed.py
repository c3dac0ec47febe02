"""Ranks, process counts and collectives. All of them also work in a single process."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from pillars.device import require_cuda
from pillars.errors import InputError, RunStopped, require_count


def chosen_devices(trainer: Mapping[str, Any]) -> tuple[str, int, int]:
    """A Trainer's settings -> its accelerator, its devices per node, and its nodes.

    `auto` is CUDA or the CPU; other accelerators must be asked for by name.
    """
    accelerator, devices = trainer["accelerator"], trainer["devices"]
    if accelerator == "auto" or (accelerator == "gpu" and torch.cuda.is_available()):
        accelerator = "cuda" if torch.cuda.is_available() else "cpu"
    if accelerator in ("cuda", "gpu") and not (accelerator == "gpu" and torch.mps.is_available()):
        require_cuda(f"trainer.accelerator={accelerator}")
    if devices in ("auto", -1):
        devices = torch.cuda.device_count() if accelerator == "cuda" else 1
    devices = len(devices) if isinstance(devices, list) else devices
    require_count("trainer.devices", devices, most=256)
    require_count("trainer.num_nodes", trainer["num_nodes"])
    return accelerator, devices, trainer["num_nodes"]


def world_size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def is_rank_zero() -> bool:
    """Whether this is rank 0. Before the processes have met, the launcher's variables tell."""
    if world_size() > 1:
        return dist.get_rank() == 0
    names = ["RANK"] if "RANK" in os.environ else ["LOCAL_RANK", "NODE_RANK", "SLURM_PROCID"]
    return all(os.environ.get(name, "0") == "0" for name in names)


def all_reduce_sum(tensor: Tensor) -> Tensor:
    """The sum over processes, without a gradient."""
    if world_size() == 1:
        return tensor.detach()
    total = tensor.detach().clone()
    dist.all_reduce(total)
    return total


# As an operator, it is one step of a compiled graph rather than a break in it.
torch.library.define("pillars::sum_across", "(Tensor(a!) tensor) -> ()")
torch.library.impl("pillars::sum_across", ("cpu", "cuda"), lambda tensor: dist.all_reduce(tensor))
torch.library.impl("pillars::sum_across", "Meta", lambda _: None)


def sum_across(tensor: Tensor) -> None:
    """Replace it with its sum over several processes."""
    if torch.compiler.is_compiling():
        torch.ops.pillars.sum_across(tensor)
    else:
        dist.all_reduce(tensor)


def normaliser(count: Tensor) -> Tensor:
    """What to divide a loss summed over `count` things by, so that once DDP has averaged the
    gradients it is their mean over all processes."""
    return all_reduce_sum(count.float()).clamp(min=1) / world_size()


def gather_on_rank_zero[T](value: T) -> list[T]:
    """Every process's value on rank 0, and an empty list on the others."""
    if world_size() == 1:
        return [value]
    values: list[Any] | None = [None] * world_size() if is_rank_zero() else None
    dist.gather_object(value, values)
    return values or []


def on_rank_zero[T](work: Callable[[], T]) -> T:
    """Do `work` on rank 0 and hand its result, or its failure, to every process."""
    if world_size() == 1:
        return work()
    outcome: list[Any] = [None, None]
    if is_rank_zero():
        try:
            outcome[0] = work()
        except (InputError, OSError) as error:
            outcome[1] = str(error)
    dist.broadcast_object_list(outcome)
    if outcome[1] is not None:
        raise RunStopped(outcome[1])
    return outcome[0]
