"""Bird's-eye maps that are mostly empty."""

from pillars.sparse.maps import SparseMap, convolve, densify

__all__ = ["SparseMap", "convolve", "densify"]
