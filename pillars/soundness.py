"""The checks of a checkpoint's values, before and while a network is built from them."""

import math
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from torch import Tensor
from torch.nn.modules.module import register_module_parameter_registration_hook

from pillars.errors import InputError

_BUILDING = threading.RLock()
_SLACK = 2  # a stage may make a layer and then replace it


def require_finite_settings(value: Any, key: str = "") -> None:
    """A stage's argument may be infinite, as a limit that is switched off."""
    if isinstance(value, Mapping):
        for name, item in value.items():
            require_finite_settings(item, f"{key}.{name}".lstrip("."))
    elif isinstance(value, list | tuple):
        for item in value:
            require_finite_settings(item, key)
    elif isinstance(value, float) and (
        math.isnan(value) or (math.isinf(value) and key.startswith("task"))
    ):
        raise InputError(f"its {key} is {value}, which is not a finite number.")


def require_sound_weights(weights: Mapping[str, Any]) -> None:
    for name, tensor in weights.items():
        if not isinstance(tensor, Tensor):  # a module's extra state
            continue
        if tensor.numel() * tensor.element_size() > tensor.untyped_storage().nbytes():
            raise InputError(f"its tensor {name} claims more values than it stores.")
        if not tensor.isfinite().all():
            raise InputError(f"its weights are not finite: {name} holds NaN or infinity.")
        if name.endswith("running_var") and (tensor < 0).any():
            raise InputError(f"its {name} is negative, as no variance is.")


@contextmanager
def no_larger_than(weights: Mapping[str, Any]) -> Iterator[None]:
    """Ends this thread's building of a network once it outgrows the weights. A layer registers its
    parameters before it fills them, so their memory is never touched."""
    stored = sum(tensor.numel() for tensor in weights.values() if isinstance(tensor, Tensor))
    thread, values, tensors = threading.get_ident(), 0, 0

    def count(_module: Any, _name: str, parameter: Tensor | None) -> None:
        nonlocal values, tensors
        if parameter is not None and threading.get_ident() == thread:
            values, tensors = values + parameter.numel(), tensors + 1
            if values > _SLACK * stored or tensors > _SLACK * len(weights):
                raise ValueError(f"its settings need far more than the {stored:,} weights it holds")

    # torch's table of hooks is shared, and must not change while another thread goes through it.
    with _BUILDING, register_module_parameter_registration_hook(count):
        yield
