"""numba's `njit`, with the options that all the kernels share."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba


def kernel(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compile on first use, release the GIL, and cache the machine code on the disk."""
    if function is None:
        return partial(kernel, **options)
    try:
        return numba.njit(function, cache=True, nogil=True, **options)
    except RuntimeError:  # numba found no writable folder, as in a read-only container
        return numba.njit(function, nogil=True, **options)
