"""Starting from another model's weights, which may be for other classes, fields or sensors."""

from collections import Counter

import torch
from torch import Tensor

from pillars.checkpoint import Checkpoint
from pillars.console import say
from pillars.errors import InputError, some_of
from pillars.network import STAGES, Network
from pillars.sensor.profile import ground_shift
from pillars.task import PointFormat, Task


def start_from(checkpoint: Checkpoint, network: Network) -> None:
    """Give `network` the checkpoint's weights, adapted to its task, and say what was changed."""
    source = checkpoint.network()
    skipped = transfer_weights(source, network)
    say(f"Starting from {checkpoint.path}. Skipped: {'' if skipped else 'nothing.'}")
    for line in skipped:
        say(f"  {line}")
    for line in adapt_to_sensor(source.task, network):
        say(f"Adapted the weights: {line}.")


def transfer_weights(source: Network, target: Network) -> list[str]:
    """Copy what fits -> a line for each tensor that was skipped, wholly or in part."""
    theirs, ours = source.state_dict(), target.state_dict()
    their_scales, our_scales = (
        {f"encoder.{name}": scales for name, scales in network.encoder.input_scales().items()}
        for network in (source, target)
    )
    theirs |= {name: theirs[name] * scales for name, scales in their_scales.items()}
    their_axes, our_axes = _named_axes(source), _named_axes(target)
    skipped = [f"{name}: not in this model" for name in theirs if name not in ours]
    copied = 0
    for name, tensor in ours.items():
        if name not in theirs:
            skipped.append(f"{name}: not in the checkpoint")
            continue
        by_name = name in our_axes and name in their_axes and our_axes[name] != their_axes[name]
        axis = our_axes[name][0] if by_name else None
        if _other_sides(theirs[name], axis) != _other_sides(tensor, axis):
            skipped.append(f"{name}: {tuple(theirs[name].shape)} there, {tuple(tensor.shape)} here")
            continue
        copied += 1
        if axis is None:
            tensor.copy_(theirs[name])
        elif unmatched := _copy_by_name(theirs[name], their_axes[name][1], tensor, *our_axes[name]):
            listed = some_of(unmatched, 4)
            skipped.append(f"{name}: {len(unmatched)} entries are not in both ({listed})")
        if name in our_scales:
            tensor /= our_scales[name]
    if not copied:
        raise InputError("weights= has no tensor that fits this model.")
    return skipped


@torch.no_grad()
def adapt_to_sensor(source: Task, network: Network) -> list[str]:
    """Change weights that were trained for `source`, so that they see this sensor's intensity and
    heights as they saw their own -> a line for each change."""
    task, changes = network.task, []
    theirs, ours = _scaled_top(source.points), _scaled_top(task.points)
    gain = theirs / ours if theirs and ours and not 0.5 < theirs / ours < 2 else 1.0
    shift = ground_shift(source, task.points.ground)
    middles = [(t.grid.range[2] + t.grid.range[5]) / 2 for t in (source, task)]
    rises = {"z": shift, "pillar_z": shift - (middles[1] - middles[0])}
    modules = dict(network.encoder.named_modules())
    for name, (_, inputs) in network.encoder.named_axes().items():
        weight = network.encoder.get_parameter(name)
        if weight.ndim != 2:
            continue
        weight.mul_(weight.new_tensor([gain if own == "intensity" else 1 for own in inputs]))
        # The BatchNorm behind the layer takes away whatever is added to every point.
        if (norm := modules.get(".".join([*name.split(".")[:-2], "norm"]))) is not None:
            in_metres = weight * network.encoder.input_scales().get(name, 1)
            norm.running_mean += in_metres @ weight.new_tensor(
                [rises.get(own, 0) for own in inputs]
            )
        if gain != 1 and "intensity" in inputs:
            changes.append(f"intensity counts {gain:.3g} times as much")
    for name, parameter in network.head.named_parameters():
        if name.endswith("finals.z.bias"):  # the center head's heights are absolute
            parameter.add_(shift)
    if shift:
        changes.append(f"the ground is {abs(shift):g} m {'higher' if shift > 0 else 'lower'}")
    return changes


def _scaled_top(form: PointFormat) -> float | None:
    """Of the intensity that reaches the network."""
    scale = form.scaling.get("intensity", 1.0)
    return 1.0 if isinstance(scale, str) else form.intensity_top and form.intensity_top * scale


def _named_axes(network: Network) -> dict[str, tuple[int, list[str]]]:
    stages = {stage: getattr(network, stage).named_axes() for stage in STAGES}
    return {
        f"{stage}.{name}": axis for stage, axes in stages.items() for name, axis in axes.items()
    }


def _other_sides(tensor: Tensor, axis: int | None) -> list[int]:
    return [side for number, side in enumerate(tensor.shape) if number != axis]


def _copy_by_name(
    source: Tensor, source_names: list[str], target: Tensor, axis: int, names: list[str]
) -> list[str]:
    """-> the names that only one side has. A repeated name is one input, so its weights add up."""
    repeats = Counter(names)
    for position, name in enumerate(names):
        slices = [source.select(axis, n) for n, other in enumerate(source_names) if other == name]
        if slices:
            target.select(axis, position).copy_(torch.stack(slices).sum(0) / repeats[name])
        elif axis > 0:  # a new input starts silent; a new output keeps its initial value
            target.select(axis, position).zero_()
    return sorted(set(names) ^ set(source_names))
