"""What to run on, and how many processes the launcher has started."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import torch
from lightning_fabric.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)

from pillars.distributed import chosen_devices
from pillars.errors import InputError
from pillars.sparse.matrix import has_bf16

_MOST_WORKERS = 8


class _Slurm(SLURMEnvironment):
    @staticmethod
    def _validate_srun_variables() -> None:
        """Lightning refuses a plain --ntasks; `Hardware` has checked that the count is right."""


@dataclass(frozen=True)
class Hardware:
    """The devices that a run uses."""

    accelerator: str
    devices: int  # per node
    nodes: int

    @classmethod
    def of(cls, trainer: Mapping[str, Any]) -> Self:
        return cls(*chosen_devices(trainer))

    @property
    def processes(self) -> int:
        return self.devices * self.nodes

    def fastest_precision(self) -> str:
        """bf16 where the hardware computes in it; elsewhere it would be emulated, and slower."""
        if self.accelerator == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            native = self.accelerator == "cpu" and has_bf16()
        return "bf16-mixed" if native else "32-true"

    def spare_workers(self) -> int:
        """On the CPU, the network has a better use for every core."""
        if self.accelerator == "cpu":
            return 0
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        sharing = 1 if self._launcher() == "SLURM" else self.devices  # SLURM binds each task's own
        return min(max((cores or 1) // sharing - 1, 1), _MOST_WORKERS)

    def environment(self) -> ClusterEnvironment:
        """Who starts the processes. A count that disagrees would hang, or leave devices idle."""
        launcher = self._launcher()
        if launcher is None:
            if self.nodes > 1 and "NODE_RANK" not in os.environ:
                raise InputError(
                    "trainer.num_nodes above 1 needs torchrun or srun to start the nodes."
                )
            return LightningEnvironment()
        started = int(os.environ["WORLD_SIZE" if launcher == "torchrun" else "SLURM_NTASKS"])
        if started != self.processes:
            raise InputError(
                f"{launcher} starts {started} processes, but trainer.devices={self.devices} and"
                f" trainer.num_nodes={self.nodes} make {self.processes}. Start one per device."
            )
        if launcher == "torchrun":
            return TorchElasticEnvironment()
        if os.environ.get("ENVIRONMENT") == "BATCH" and "SLURM_STEP_ID" not in os.environ:
            raise InputError(f"This job has {started} tasks. Start them with `srun pillars ...`.")
        return _Slurm(auto_requeue=False)

    def starts_own_processes(self) -> bool:
        """Whether Lightning would start the other ranks, by running this program again."""
        return self.processes > 1 and self._launcher() is None and "LOCAL_RANK" not in os.environ

    def _launcher(self) -> str | None:
        if TorchElasticEnvironment.detect():
            return "torchrun"
        return (
            "SLURM" if SLURMEnvironment.detect() and int(os.environ["SLURM_NTASKS"]) > 1 else None
        )
