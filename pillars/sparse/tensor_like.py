"""Lets a compact map be used wherever a tensor can."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils._pytree import tree_map_only

_SUMS = (torch.add, Tensor.add, Tensor.__add__)
_RELUS = (torch.relu, Tensor.relu, F.relu)
_IN_PLACE = (Tensor.add_, Tensor.__iadd__, torch.relu_, Tensor.relu_)
_OPERATORS = "add radd iadd sub rsub isub mul rmul imul truediv rtruediv itruediv pow neg abs"
_OPERATORS += " lt le gt ge getitem setitem"


class TensorLike(ABC):
    """Runs residual sums and ReLU on the map itself, and all else on its dense tensor.

    Once that tensor exists the two share their memory, so that changes in place are not lost.
    """

    tensor: Tensor | None = None

    @abstractmethod
    def dense(self) -> Tensor: ...

    @abstractmethod
    def _plus(self, other: Any) -> Any:
        """The sum, or None if it cannot stay compact."""

    @abstractmethod
    def _relu(self) -> Any: ...

    @abstractmethod
    def _become(self, other: Any) -> None:
        """Take the values of another map, or share those of a tensor."""

    @classmethod
    def __torch_function__(
        cls,
        function: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        options = dict(kwargs or {})
        if args and isinstance(bev := args[0], TensorLike) and bev.tensor is None:
            result = None
            if function in (*_SUMS, *_IN_PLACE[:2]) and len(args) == 2 and not options:
                result = bev._plus(args[1])
            elif function in (*_RELUS, *_IN_PLACE[2:]):
                result = bev._relu()
            if result is not None and (function in _IN_PLACE or options.get("inplace")):
                bev._become(result)
                return bev
            if result is not None:
                return result
        args, options = tree_map_only(TensorLike, TensorLike._as_tensor, (args, options))
        return function(*args, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(Tensor, name):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        if callable(getattr(Tensor, name)):
            return _method(name).__get__(self)
        return getattr(self._as_tensor(), name)

    def _as_tensor(self) -> Tensor:
        if self.tensor is None:
            self._become(tensor := self.dense())
            self.tensor = tensor
        return self.tensor


def _method(name: str) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        return TensorLike.__torch_function__(getattr(Tensor, name), (), args, kwargs)

    return call


for _name in _OPERATORS.split():
    setattr(TensorLike, f"__{_name}__", _method(f"__{_name}__"))
