"""Choosing the 8-bit steps of a network's activations."""

from collections.abc import Iterable

import torch
from torch import Tensor

from pillars.errors import InputError
from pillars.inference.units import FastUnit
from pillars.network import Network
from pillars.sparse import CompactMap

CLOUDS = 16  # more change the steps little
_LEAST_RANGE = 0.05  # of a channel that was silent, against the layer's widest
_DECAYED = 0.01  # against the layer's strongest filter


@torch.inference_mode()
def quantise(network: Network, clouds: Iterable[Tensor]) -> None:
    """Give an accelerated fp32 network's units uint8 outputs that span what `clouds` produce."""
    peaks: dict[FastUnit, Tensor] = {}
    grounds: dict[FastUnit, Tensor] = {}

    def watch(unit: FastUnit, _: object, output: CompactMap) -> None:
        if output.layout.size > output.layout.ground.count:
            peaks[unit] = output.rows.amax(0).maximum(peaks.get(unit, torch.tensor(0.0)))
            grounds[unit] = output.open_ground().clone()

    units = [module for module in network.modules() if isinstance(module, FastUnit)]
    hooks = [unit.register_forward_hook(watch) for unit in units]
    for cloud in clouds:
        network(cloud, torch.zeros(len(cloud), dtype=torch.long), 1)
    if units and not peaks:
        raise InputError("int8 cannot be calibrated: no cloud has a point in the model's range.")
    for hook in hooks:
        hook.remove()
    for unit, peak in peaks.items():
        unit.quantise(_steps(peak, grounds[unit]) * ~_dead(unit, peak))
    for name, buffer in network.encoder.named_buffers():
        if name == "capped_points":
            buffer.zero_()


def _dead(unit: FastUnit, peaks: Tensor) -> Tensor:
    """(C,) the channels that never fired, and whose weights have decayed to next to nothing."""
    norms = unit.weight.unflatten(0, (unit.phases, -1)).norm(dim=(0, 2))
    return (peaks == 0) & (norms < _DECAYED * norms.max())


def _steps(peaks: Tensor, ground: Tensor) -> Tensor:
    """A channel's range is the geometric mean of its own peak and the layer's, which leaves room
    for scenes unlike those seen. Its step then divides the value of open ground: most cells are
    near that value, so rounding it would shift whole maps, and the network magnifies that."""
    top = peaks.max().clamp(min=1e-6)
    steps = (top * peaks.clamp(min=_LEAST_RANGE * top)).sqrt() / 255
    return torch.where(ground > 0.75 * steps, ground / (ground / steps).round().clamp(min=1), steps)
