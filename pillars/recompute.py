"""Keeping a recipe for an activation, rather than the activation, until the backward pass."""

from collections.abc import Callable

from torch import Tensor
from torch.autograd.graph import saved_tensors_hooks

_RECIPE = "_pillars_recipe"

Recipe = Callable[[], Tensor]


def attach_recipe(tensor: Tensor, recipe: Recipe) -> None:
    """`recipe` must give the same values in the same layout."""
    setattr(tensor, _RECIPE, (recipe, tensor._version))


def recomputing() -> saved_tensors_hooks:
    """Within this context, autograd keeps recipes in place of the tensors that have one."""
    return saved_tensors_hooks(_pack, lambda recipe: recipe())


def _pack(tensor: Tensor) -> Recipe:
    recipe, version = getattr(tensor if tensor._base is None else tensor._base, _RECIPE, (None, -1))
    if recipe is not None and version == tensor._version:
        layout = tensor.shape, tensor.stride(), tensor.storage_offset()
        return lambda: recipe().as_strided(*layout)
    kept, version = tensor.detach(), tensor._version

    def unchanged() -> Tensor:  # autograd leaves this check to the hooks
        if kept._version != version:
            raise RuntimeError("A tensor needed for the gradient was modified in place.")
        return kept

    return unchanged
