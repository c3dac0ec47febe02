"""When a numba kernel may stand in for tensor code, and how it gets torch's threads and bf16."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from types import FunctionType, SimpleNamespace
from typing import Any

import numba
import numpy as np
import torch
from numba.core import event
from numba.extending import intrinsic, overload
from torch import Tensor

from pillars.cpu.kernel import kernel

_recording = SimpleNamespace(exporting=False, ragged=False)
_kernels_allowed = ContextVar("kernels_allowed", default=True)


def use_cpu_kernel(*tensors: Tensor) -> bool:
    """Whether a kernel may stand in: the tensors are on the CPU and nothing is being recorded."""
    plain = all(tensor.device.type == "cpu" and not tensor.requires_grad for tensor in tensors)
    recording = torch.compiler.is_compiling() or torch.jit.is_tracing()
    return plain and not recording and _kernels_allowed.get()


def without_compiling[T](work: Callable[[], T]) -> T:
    """Do `work` with the kernels if they are compiled already, and otherwise with tensor code."""
    try:
        with event.install_listener("numba:compile", _Refusal()):
            return work()
    except _NotCompiled:
        token = _kernels_allowed.set(False)
    try:
        return work()
    finally:
        _kernels_allowed.reset(token)


def has_fixed_shapes() -> bool:
    """Whether a graph is being recorded in which no size may depend on a value."""
    return torch.compiler.is_compiling() and not _recording.ragged


def is_exporting() -> bool:
    """Whether a graph is being recorded for another runtime, which lacks our own operators."""
    return _recording.exporting


@contextmanager
def exported_graph(ragged: bool) -> Iterator[None]:
    """`ragged` is for a runtime that has loops, and sizes that depend on values."""
    _recording.exporting, _recording.ragged = True, ragged
    try:
        yield
    finally:
        _recording.exporting = _recording.ragged = False


def threaded(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a kernel, and run its `prange` loops on as many threads as torch uses. It may be
    called with tensors in place of arrays."""
    twin = FunctionType(function.__code__, function.__globals__)
    twin.__qualname__ = f"{function.__qualname__}_parallel"  # numba's cache goes by name
    serial = kernel(function, fastmath={"contract"})
    parallel = kernel(twin, fastmath={"contract"}, parallel=True)

    def run(*arguments: Any) -> Any:
        arrays = [shared(value) if isinstance(value, Tensor) else value for value in arguments]
        threads = torch.get_num_threads()
        # Once the parallel twin has run it serves one thread too, so that none waits to compile.
        if (threads == 1 and not parallel.overloads) or _pool_size() == 1:
            return serial(*arrays)
        numba.set_num_threads(min(threads, _pool_size()))
        return parallel(*arrays)

    return run


def shared(tensor: Tensor) -> np.ndarray:
    """The same memory as an array. bfloat16 comes as uint16, for `widened` and `narrowed`."""
    tensor = tensor.detach() if tensor.requires_grad else tensor
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


def widened(value: Any) -> Any:
    """In a kernel: an element of a `shared` array, as a float."""


def narrowed(value: Any, array: np.ndarray) -> Any:
    """In a kernel: a float, as an element of a `shared` array."""


class _NotCompiled(Exception):
    pass


class _Refusal(event.Listener):
    def on_start(self, _: object) -> None:
        raise _NotCompiled

    def on_end(self, _: object) -> None: ...


@overload(widened)
def _widened(value: Any) -> Any:
    def from_bfloat16(value: Any) -> Any:
        return _same_bits(np.uint32(np.uint32(value) << np.uint32(16)))

    def unchanged(value: Any) -> Any:
        return value

    return from_bfloat16 if value == numba.uint16 else unchanged


@overload(narrowed)
def _narrowed(value: Any, array: Any) -> Any:
    def to_bfloat16(value: Any, array: Any) -> Any:
        return np.uint16(np.uint32(_same_bits(np.float32(value)) + np.uint32(0x8000)) >> 16)

    def unchanged(value: Any, array: Any) -> Any:
        return value

    return to_bfloat16 if array.dtype == numba.uint16 else unchanged


def _bitcast(_: Any, value: Any) -> Any:
    """float32 as uint32, or the other way."""
    other = numba.uint32 if value == numba.float32 else numba.float32

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(other))

    return other(value), generate


_same_bits: Any = intrinsic(_bitcast)


@cache
def _pool_size() -> int:
    """Only OpenMP's threads are torch's own. Any other pool would fight them for the cores."""
    threads = torch.get_num_threads()
    size = numba.get_num_threads()  # starts the pool, which resets OpenMP's count
    torch.set_num_threads(threads)
    return size if numba.threading_layer() == "omp" else 1
