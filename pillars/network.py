"""Encoder, backbone and head, joined."""

from collections.abc import Callable
from contextlib import nullcontext
from copy import copy, deepcopy
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from pillars.cpu.jit import use_cpu_kernel
from pillars.errors import InputError
from pillars.grid import Grid
from pillars.layers import ConvUnit
from pillars.layers.recompute import recomputing
from pillars.sparse import Map, compact, densify
from pillars.stages import Backbone, Encoder, Head, Stage
from pillars.structures import Batch, BoxSlots
from pillars.task import Task

STAGES = ("encoder", "backbone", "head")


class Network(nn.Module):
    """An encoder, a backbone and a head, built for one task."""

    skips_ground = True  # on the CPU, where its stages can; the result is the same
    backbone_input: Callable[[Map], Map] | None = None  # replaces that choice in an exported graph

    def __init__(self, task: Task, encoder: Encoder, backbone: Backbone, head: Head) -> None:
        super().__init__()
        self.task, self.encoder, self.backbone, self.head = task, encoder, backbone, head

    def forward(self, points: Tensor, frames: Tensor, batch_size: int) -> Any:
        """(N, D) points and their (N,) frame numbers -> the head's outputs."""
        on_cpu = use_cpu_kernel(frames)
        with recomputing() if self.training and on_cpu else nullcontext():
            maps = self.encoder(self.task.points.scaled(points), frames, batch_size)
            skips = on_cpu and self.skips_ground and self.backbone.takes_compact
            prepared = self.backbone_input or (compact if skips else densify)
            maps = self.backbone(tuple(map(prepared, maps)))
            return self.head(maps if self.head.takes_compact else tuple(map(densify, maps)))

    def outputs(self, batch: Batch) -> Any:
        """The head's outputs for a batch."""
        return self(batch.points, batch.point_frames, len(batch))

    def loss(self, outputs: Any, batch: Batch) -> dict[str, Tensor]:
        """The head's terms, in fp32, for the boxes whose centre lies over the grid."""
        if batch.targets is None:  # on the host, where a mask costs no wait
            labels = _over_grid(self.task.grid, batch.labels_on_host()).to(batch.points.device)
            labels.points, labels.point_frames = batch.points, batch.point_frames
            batch = labels
        with torch.autocast(batch.points.device.type, enabled=False):
            return self.head.loss(outputs, batch)

    def batch_preparer(self) -> Callable[[Batch], Batch] | None:
        """What a loader's worker can do of `loss` beforehand, with nothing from the device."""
        build = self.head.build_targets
        return None if build is None else partial(_with_targets, self.task.grid, build)

    def decode(self, outputs: Any) -> BoxSlots:
        """The head's boxes, computed in fp32."""
        with torch.autocast(next(self.parameters()).device.type, enabled=False):
            return self.head.decode(outputs)

    def detect(self, points: Tensor, frames: Tensor, batch_size: int) -> BoxSlots:
        return self.decode(self(points, frames, batch_size))

    def with_units(self, convert: Callable[[Stage, ConvUnit], nn.Module]) -> "Network":
        """For inference: the same encoder, with the later stages' `ConvUnit`s replaced."""

        def converted(stage: Any) -> Any:
            units = {id(m): convert(stage, m) for m in stage.modules() if isinstance(m, ConvUnit)}
            return deepcopy(stage, units) if units else copy(stage)  # neither is compiled

        return Network(
            self.task, self.encoder, converted(self.backbone), converted(self.head)
        ).eval()

    def require_static_shapes(self, action: str) -> None:
        for name in STAGES:
            if not (stage := getattr(self, name)).has_static_shapes:
                raise InputError(
                    f"This model cannot be {action}: the sizes within its {name},"
                    f" {type(stage).__name__}, depend on the points."
                )

    def compile_dense_stages(self) -> None:
        """For training. Their shapes are fixed, unlike those of the encoder and of the loss."""
        self.skips_ground = False
        for stage in (self.backbone, self.head):
            stage.compile()


def _over_grid(grid: Grid, batch: Batch) -> Batch:
    return batch.keep_boxes(grid.covers(batch.boxes))


def _with_targets(grid: Grid, build: Callable[[Batch], Any], batch: Batch) -> Batch:
    batch = _over_grid(grid, batch)
    return batch.with_targets(build(batch))
