"""Moving tiles into Winograd's basis and out of it.

numba cannot vectorise a loop that reads 36 rows at once, so each tile's arithmetic is handed to it
as straight-line vector instructions.
"""

from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import prange
from numba.extending import intrinsic

from pillars.cpu.jit import threaded
from pillars.sparse.vectors import FLOATS, LANES, Vectors, repeated

_POINTS = {2: (0, 1, -1), 4: (0, 0.625, -0.625, 1.5, -1.5)}  # by a tile's side; these round least


class Bases(NamedTuple):
    """Along one axis, a convolution is `leave @ ((weight @ taps) * (enter @ inputs))`."""

    enter: np.ndarray
    weight: np.ndarray
    leave: np.ndarray


@cache
def of(side: int) -> Bases:
    """By Toom and Cook: evaluate polynomials at some points and at infinity, then interpolate."""
    points = _POINTS[side]

    def powers(count: int) -> np.ndarray:
        return np.vstack([np.vander(points, count, increasing=True), np.eye(count)[-1]])

    enter = np.linalg.inv(powers(len(points) + 1)).T.round(12)
    return Bases(enter, powers(3), powers(len(points) - 1).T)


def _along_both_axes(builder: Any, matrix: np.ndarray, square: Sequence[Any]) -> list[Any]:
    """`matrix @ square @ matrix.T`, for a square of vectors given row by row."""

    def dot(factors: np.ndarray, values: Sequence[Any]) -> Any:
        pairs = [(FLOATS([float(f)] * LANES), v) for f, v in zip(factors, values, strict=True) if f]
        terms = [builder.fmul(*pair, flags=["contract"]) for pair in pairs]
        return reduce(lambda a, b: builder.fadd(a, b, flags=["contract"]), terms)

    side = matrix.shape[1]
    columns = [[dot(row, square[x::side]) for row in matrix] for x in range(side)]
    return [dot(row, line) for line in zip(*columns, strict=True) for row in matrix]


def _tile(choose: Callable[[Bases], np.ndarray], action: str) -> Any:
    """An intrinsic between one tile's `rows` of a `table` and its (elements, C) in `spread`.
    It will `read` the table, `write` max(value + bias, floor) to it, or `add` to it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        shape = context.make_array(signature.args[2])(context, builder, arguments[2]).shape
        elements = builder.extract_value(shape, 0)
        for side in _POINTS:
            with builder.if_then(
                builder.icmp_signed("==", elements, elements.type((side + 2) ** 2))
            ):
                emit(context, builder, signature.args, arguments, choose(of(side)))

    def emit(context: Any, builder: Any, kinds: Any, arguments: Any, matrix: np.ndarray) -> None:
        table, rows, spread, bias = (
            Vectors(context, builder, kinds[n], arguments[n]) for n in (0, 1, 2, 4)
        )
        channel, floor, integer, zero = arguments[3], arguments[5], arguments[3].type, FLOATS(None)

        def at(array: Vectors, row: Any) -> Any:
            return builder.add(builder.mul(row, array.width), channel)

        def listed(number: int) -> tuple[Any, Any]:
            row = builder.sext(builder.load(builder.gep(rows.data, [integer(number)])), integer)
            present = builder.icmp_signed(">=", row, integer(0))
            return present, at(table, builder.select(present, row, integer(0)))

        inputs = range(matrix.shape[1] ** 2)
        if action == "read":
            square = [builder.select(p, table.load(o), zero) for p, o in map(listed, inputs)]
            for number, value in enumerate(_along_both_axes(builder, matrix, square)):
                spread.store(at(spread, integer(number)), value)
            return
        square = [spread.load(at(spread, integer(number))) for number in inputs]
        floors = repeated(builder, floor)
        for number, value in enumerate(_along_both_axes(builder, matrix, square)):
            present, offset = listed(number)
            with builder.if_then(present, likely=True):
                value = builder.fadd(
                    value, table.load(offset) if action == "add" else bias.load(channel)
                )
                if action == "write":
                    value = builder.select(builder.fcmp_ordered("<", value, floors), floors, value)
                table.store(offset, value)

    def typed(
        _: Any, table: Any, rows: Any, spread: Any, channel: Any, bias: Any, floor: Any
    ) -> Any:
        return numba.void(table, rows, spread, numba.intp, bias, numba.float32), generate

    return intrinsic(typed)


_enter = _tile(lambda bases: bases.enter, "read")
_leave = _tile(lambda bases: bases.leave, "write")
_enter_adjoint = _tile(lambda bases: bases.enter.T, "add")
_leave_adjoint = _tile(lambda bases: bases.leave.T, "read")


@threaded
def enter(table: np.ndarray, sources: np.ndarray, spread: np.ndarray) -> None:
    for tile in prange(len(sources)):
        for channel in range(0, table.shape[1], LANES):
            _enter(table, sources[tile], spread[tile], channel, table, 0.0)


@threaded
def leave(
    spread: np.ndarray, targets: np.ndarray, table: np.ndarray, bias: np.ndarray, floor: float
) -> None:
    for tile in prange(len(targets)):
        for channel in range(0, table.shape[1], LANES):
            _leave(table, targets[tile], spread[tile], channel, bias, floor)


@threaded
def leave_adjoint(table: np.ndarray, targets: np.ndarray, spread: np.ndarray) -> None:
    for tile in prange(len(targets)):
        for channel in range(0, table.shape[1], LANES):
            _leave_adjoint(table, targets[tile], spread[tile], channel, table, 0.0)


@threaded
def enter_adjoint(spread: np.ndarray, sources: np.ndarray, table: np.ndarray, parts: int) -> None:
    blocks = table.shape[1] // LANES
    for part in prange(parts):  # tiles overlap, so each thread takes some channels of them all
        for tile in range(len(sources)):
            for block in range(part * blocks // parts, (part + 1) * blocks // parts):
                _enter_adjoint(table, sources[tile], spread[tile], block * LANES, table, 0.0)
