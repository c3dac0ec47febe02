"""Support for numba kernels, and memory settings for the CPU."""
