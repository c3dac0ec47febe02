"""The sparse convolution for the CPU where most neighbours are absent: it multiplies only the
pairs of an output and a neighbour that exist. It is tested against the gathered product."""

from typing import Any

import numba
import numpy as np
import torch
from numba import prange
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor

from pillars.cpu.jit import threaded, use_cpu_kernel
from pillars.sparse.vectors import LANES, Vectors, repeated

_PAIRS = 6  # at once: their sums fill AVX2's registers
_OUTPUTS = 256  # at once: they stay in the cache from one tap to the next
_MOST_PRESENT = 0.6  # of the neighbours; above it, oneDNN with AVX-512 is faster on them all


def suits(table: Tensor, neighbours: Tensor, outputs: int) -> bool:
    if not use_cpu_kernel(neighbours) or table.dtype != torch.float32 or outputs % LANES:
        return False
    if torch.backends.cpu.get_cpu_capability() == "AVX2":
        return True  # there it outruns oneDNN even with none absent, as it gathers nothing
    sample = neighbours.numpy()[:: len(neighbours) // 256 + 1]
    return int(np.count_nonzero(sample >= 0)) < _MOST_PRESENT * sample.size


def strips(weight: Tensor) -> Tensor:
    """(N, C, *kernel) -> (taps, N / LANES, C, LANES)."""
    return weight.flatten(2).unflatten(0, (-1, LANES)).permute(3, 0, 2, 1).contiguous()


def convolve_pairs(
    table: Tensor, neighbours: Tensor, weights: Tensor, out: Tensor, bias: Tensor | None = None
) -> None:
    """Fill (M, N) `out`, given the weight's `strips`. With a `bias`, a ReLU follows it."""
    ending = (torch.zeros(out.shape[1]), -np.inf) if bias is None else (bias, 0.0)
    _convolve(table, neighbours, weights, out, *ending, torch.get_num_threads())


def _add_products(
    _: Any, table: Any, sources: Any, strip: Any, out: Any, targets: Any, at: Any
) -> Any:
    """out[targets, at : at + LANES] += table[sources] @ strip, for the first `_PAIRS` of each."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        table, sources, strip, out, targets = (
            Vectors(context, builder, signature.args[n], arguments[n]) for n in range(5)
        )
        integer = arguments[5].type

        def start(rows: Vectors, listed: Vectors, pair: int) -> Any:
            return builder.mul(builder.load(builder.gep(listed.data, [integer(pair)])), rows.width)

        inputs = [builder.gep(table.data, [start(table, sources, n)]) for n in range(_PAIRS)]
        places = [builder.add(start(out, targets, n), arguments[5]) for n in range(_PAIRS)]
        sums = [cgutils.alloca_once_value(builder, out.load(place)) for place in places]
        with cgutils.for_range(builder, table.width) as loop:
            weights = strip.load(builder.mul(loop.index, integer(LANES)))
            for row, total in zip(inputs, sums, strict=True):
                value = repeated(builder, builder.load(builder.gep(row, [loop.index])))
                product = builder.fmul(value, weights, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for place, total in zip(places, sums, strict=True):
            out.store(place, builder.load(total))

    return numba.void(table, sources, strip, out, targets, numba.intp), generate


_add: Any = intrinsic(_add_products)


@threaded
def _convolve(
    table: np.ndarray,
    neighbours: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
    bias: np.ndarray,
    floor: float,
    parts: int,
) -> None:
    for part in prange(parts):  # each takes every so many blocks, as their work varies
        sources = np.empty(_OUTPUTS + _PAIRS, np.intp)
        targets = np.empty(_OUTPUTS + _PAIRS, np.intp)
        for first in range(part * _OUTPUTS, len(out), parts * _OUTPUTS):
            stop = min(first + _OUTPUTS, len(out))
            for row in range(first, stop):
                for channel in range(len(bias)):
                    out[np.uint64(row), channel] = bias[channel]
            for tap in range(len(weights)):
                count = 0
                for row in range(first, stop):
                    sources[count], targets[count] = neighbours[row, tap], row
                    count += neighbours[row, tap] >= 0
                for spare in range(count, count + _PAIRS):  # a repeat stores the same sum again
                    sources[spare], targets[spare] = sources[count - 1], targets[count - 1]
                for strip in range(weights.shape[1]):
                    for n in range(0, count, _PAIRS):
                        _add(
                            table, sources[n:], weights[tap, strip], out, targets[n:], strip * LANES
                        )
            for row in range(first, stop if floor == 0 else first):
                for channel in range(len(bias)):
                    out[np.uint64(row), channel] = max(out[np.uint64(row), channel], np.float32(0))
