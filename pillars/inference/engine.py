"""A network made ready to predict on one device, in one precision."""

import warnings
from collections.abc import Iterable
from contextlib import nullcontext
from copy import copy
from functools import partial

import torch
from torch import Tensor, nn

from pillars.cpu.threads import FreeCores
from pillars.device import cuda_mode
from pillars.errors import InputError, require_choice
from pillars.heads.selection import keep_confident_boxes
from pillars.inference.calibration import quantise
from pillars.inference.flips import Detect, with_flips
from pillars.inference.graphs import StaticGraphs
from pillars.inference.units import FastUnit
from pillars.layers import ConvUnit
from pillars.network import Network
from pillars.simulation.samples import simulated_clouds
from pillars.sparse.matrix import has_bf16, has_int8, on_onednn
from pillars.stages import Stage
from pillars.structures import BoxSlots, Detections

_ROOM = 500  # candidates of a class group, where their number is fixed

# What runs in floating point does so in these.
_DTYPES = {
    "fp32": torch.float32,
    "bf16": torch.bfloat16,
    "fp16": torch.float16,
    "int8": torch.float32,
}


class Engine:
    """Copies the convolutions of `network` as they are now, and shares its encoder.

    flip: average over mirror images. compile: run static graphs, as a GPU wants.
    calibration: (N, D) clouds that set int8's ranges; by default simulated ones.
    keep_confident: let the head's limits on candidates and boxes drop no confident box.
    """

    def __init__(
        self,
        network: Network,
        precision: str = "fp32",
        *,
        flip: bool = False,
        compile: bool = False,
        calibration: Iterable[Tensor] | None = None,
        keep_confident: bool = False,
    ) -> None:
        require_choice("precision", precision, _DTYPES)
        self.device = next(network.parameters()).device
        packed = network.backbone.takes_compact and not compile
        packed = packed and on_onednn(torch.empty(0, device=self.device))
        self.precision = _worthwhile(precision, self.device, packed)
        self.dtype = _DTYPES[self.precision]

        def convert(stage: Stage, unit: ConvUnit) -> nn.Module:
            if packed and stage.takes_compact and (window := unit.window()) is not None:
                return FastUnit(unit, window, self.dtype)
            folded = unit.folded()
            folded.conv.to(self.dtype)
            return folded

        self.network = network.with_units(convert)
        # A compiled graph is made for one number of threads.
        self._sharing_cores = nullcontext if compile else FreeCores().limiting_threads
        static = compile or self.device.type != "cpu"
        if keep_confident:
            keep_confident_boxes(self.network.head, _ROOM if static else None, can_retry=True)
        if self.precision == "int8":
            quantise(
                self.network, simulated_clouds(network.task) if calibration is None else calibration
            )
        self._detect = StaticGraphs(self.network) if compile else self.network.detect
        if static:
            self._detect = partial(_retrying, self._detect, self._without_room(keep_confident))
        if flip:
            self._detect = partial(with_flips, self._detect, network.task.grid)

    @torch.inference_mode()
    def __call__(self, points: Tensor, frames: Tensor, batch_size: int) -> list[Detections]:
        """(N, D) points on the device and their (N,) frame numbers -> each frame's boxes."""
        mixed = self.dtype != torch.float32
        on_gpu = self.device.type == "cuda"
        # A CUDA graph must not keep pointers into autocast's cache.
        with (
            cuda_mode(exact=not mixed) if on_gpu else self._sharing_cores(),
            torch.autocast(
                self.device.type, self.dtype if mixed else None, mixed, cache_enabled=False
            ),
        ):
            slots = self._detect(points, frames, batch_size)
        return slots.detections(self.network.task.class_names)

    def _without_room(self, keep_confident: bool) -> Detect:
        """The same network, with a head that counts its candidates."""
        network = self.network
        head = copy(network.head)
        if keep_confident:
            keep_confident_boxes(head)
        return Network(network.task, network.encoder, network.backbone, head).eval().detect


def _retrying(fixed: Detect, exact: Detect, points: Tensor, frames: Tensor, size: int) -> BoxSlots:
    """On the host. Scores of NaN say that fixed shapes had too little room or too few rounds."""
    slots = fixed(points, frames, size).cpu()
    return exact(points, frames, size).cpu() if slots.scores.isnan().any() else slots


def precisions_for(device: str) -> list[str]:
    """Those that a device has the instructions for."""
    if device == "cpu":
        return ["fp32", *["bf16"] * has_bf16(), *["int8"] * has_int8()]
    return ["fp32", "fp16", "bf16"]


def _worthwhile(precision: str, device: torch.device, packed: bool) -> str:
    """`precision` where it is faster than fp32. Elsewhere fp32, with a warning that says why."""
    if device.type != "cpu":
        if precision == "int8":
            raise InputError(f"precision=int8 is for the CPU. On {device.type}, use fp16.")
        return precision
    if precision == "fp16":
        reason = "the CPU path has no fp16 kernels"
    elif precision == "bf16" and not has_bf16():
        reason = "this CPU has no bf16 instructions"
    elif precision == "int8" and not has_int8():
        reason = "this CPU has no int8 (VNNI) instructions"
    elif precision == "int8" and not packed:
        reason = "only backbones that skip empty ground have an int8 path, and not when compiled"
    else:
        return precision
    warnings.warn(f"precision={precision} would be no faster: {reason}. Using fp32.", stacklevel=1)
    return "fp32"
