"""Starting from another model's weights, which may be for other classes or point fields."""

from collections import Counter

import torch
from torch import Tensor

from pillars.errors import InputError
from pillars.network import STAGES, Network


def transfer_weights(source: Network, target: Network) -> list[str]:
    """Copy what fits -> a line for each tensor that was skipped, wholly or in part."""
    theirs, ours = source.state_dict(), target.state_dict()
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
            listed = ", ".join(unmatched[:4]) + ", ..." * (len(unmatched) > 4)
            skipped.append(f"{name}: {len(unmatched)} entries are not in both ({listed})")
    if not copied:
        raise InputError("weights= has no tensor that fits this model.")
    return skipped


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
