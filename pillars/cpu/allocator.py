"""Memory settings for commands that compute on the CPU."""

import ctypes
import os
import platform

_M_MXFAST, _M_TRIM_THRESHOLD, _M_MMAP_MAX = 1, -1, -4


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks, unless the user has set it up otherwise.

    By default it hands each back to the system, and the page faults of getting them again take a
    third of a training step. The price is the memory that lies in gaps between blocks.
    """
    if platform.libc_ver()[0] == "glibc" and "MALLOC_MMAP_THRESHOLD_" not in os.environ:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        mallopt(_M_MXFAST, 0)  # tiny cached blocks would keep freed neighbours from merging
