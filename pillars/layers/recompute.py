"""Recompute activations in the backward pass instead of storing them."""

from collections.abc import Callable

from torch import Tensor
from torch.autograd.graph import saved_tensors_hooks

_ATTRIBUTE = "_pillars_recompute"

Recompute = Callable[[], Tensor]


def recompute_with(tensor: Tensor, function: Recompute) -> None:
    """Mark an activation as one that `function` gives again, with the same values and layout."""
    setattr(tensor, _ATTRIBUTE, (function, tensor._version))


def recomputing() -> saved_tensors_hooks:
    """Within this context, autograd does not store the tensors marked by `recompute_with`."""
    return saved_tensors_hooks(_pack, lambda function: function())


def _pack(tensor: Tensor) -> Recompute:
    function, version = getattr(
        tensor if tensor._base is None else tensor._base, _ATTRIBUTE, (None, -1)
    )
    if function is not None and version == tensor._version:
        layout = tensor.shape, tensor.stride(), tensor.storage_offset()
        return lambda: function().as_strided(*layout)
    kept, version = tensor.detach(), tensor._version

    def unchanged() -> Tensor:  # autograd leaves this check to the hooks
        if kept._version != version:
            raise RuntimeError("A tensor needed for the gradient was modified in place.")
        return kept

    return unchanged
