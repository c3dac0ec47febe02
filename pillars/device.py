"""Choosing a device, and keeping the host from waiting for it."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from pillars.errors import InputError

HAS_TRITON = find_spec("triton") is not None


def require_cuda(key: str) -> None:
    if torch.cuda.is_available():
        return
    if not torch.backends.cuda.is_built():
        raise InputError(
            f"{key} needs a CUDA build of torch, and torch {torch.__version__} is for the CPU only."
        )
    raise InputError(
        f"{key} needs a GPU, and CUDA finds none. Check `nvidia-smi` and CUDA_VISIBLE_DEVICES."
    )


@contextmanager
def reporting_memory(remedy: str) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise InputError(f"The GPU is out of memory. {remedy}") from None


def constant(values: Sequence[Any], like: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """`like.new_tensor(values)`, not to be changed. On a GPU that would wait for each copy."""
    if like.device.type == "cpu" or torch.compiler.is_compiling():
        return like.new_tensor(values, dtype=dtype)
    return _constant(tuple(values), like.device, dtype or like.dtype)


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """A copy to a GPU need not be waited for. One back to the host must be."""
    return tensor.to(device, non_blocking=torch.device(device).type == "cuda")


class CudaMode:
    """Sets cuDNN to tune its convolutions and, if `exact`, turns TF32 off.

    These are settings of the whole process, so the first thread to enter makes them and the last to
    leave puts the user's back.
    """

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), {"tuned": 0, "exact": 0}
        self._undo = {name: ExitStack() for name in self._users}

    @contextmanager
    def __call__(self, exact: bool) -> Iterator[None]:
        settings = {"tuned": _tuned} | ({"exact": _without_tf32} if exact else {})
        with self._lock:
            for name, setting in settings.items():
                if not self._users[name]:
                    self._undo[name].enter_context(setting())
                self._users[name] += 1
        try:
            yield
        finally:
            with self._lock:
                for name in settings:
                    self._users[name] -= 1
                    if not self._users[name]:
                        self._undo[name].close()


cuda_mode = CudaMode()


@lru_cache(maxsize=256)
def _constant(values: tuple[Any, ...], device: torch.device, dtype: torch.dtype) -> Tensor:
    with torch.inference_mode(False):  # training may use it later
        return to_device(torch.tensor(values, dtype=dtype), device)


@contextmanager
def _tuned() -> Iterator[None]:
    cudnn, before = torch.backends.cudnn, torch.backends.cudnn.benchmark
    cudnn.benchmark = not (cudnn.deterministic or torch.are_deterministic_algorithms_enabled())
    try:
        yield
    finally:
        cudnn.benchmark = before


@contextmanager
def _without_tf32() -> Iterator[None]:
    """torch has two sets of switches, and refuses to read the older ones if the two disagree."""
    cudnn: Any = torch.backends.cudnn
    matmul: Any = torch.backends.cuda.matmul
    before = {part: part.fp32_precision for part in (cudnn.conv, cudnn.rnn, matmul)}
    cudnn.allow_tf32 = matmul.allow_tf32 = False
    cudnn.conv.fp32_precision = cudnn.rnn.fp32_precision = "ieee"
    try:
        yield
    finally:
        cudnn.allow_tf32, matmul.allow_tf32 = (before[p] == "tf32" for p in (cudnn.conv, matmul))
        for part, precision in before.items():
            part.fp32_precision = precision
