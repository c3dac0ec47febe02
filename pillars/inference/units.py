"""`ConvUnit`s for inference on the CPU: folded, packed for oneDNN, and computed only on demand."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pillars.cpu.jit import use_cpu_kernel
from pillars.cpu.threads import keep_to_free_cores
from pillars.layers import ConvUnit
from pillars.sparse import CompactMap, Map, compact, pairs, winograd
from pillars.sparse.compact_map import is_pointwise, pointwise_weight
from pillars.sparse.convolution import by_tap, multiply_neighbours
from pillars.sparse.layout import Layout, Window
from pillars.sparse.matrix import Matrix, block_matrix, integer_matrix, matrix

_TILE = 4


class FastUnit(nn.Module):
    """A ConvUnit packed for CPU inference. `window` is that of the unit."""

    def __init__(self, unit: ConvUnit, window: Window, dtype: torch.dtype) -> None:
        super().__init__()
        self.plain = unit.folded().requires_grad_(False)
        conv = self.plain.conv
        assert conv.bias is not None
        self.dtype, self.window = dtype, window
        self.pointwise = is_pointwise(conv, window)
        self.phases = self.window.stride**2 if self.pointwise else 1
        self.kernel, self.channels = conv.weight.data, conv.out_channels
        self.weight = pointwise_weight(conv).data if self.pointwise else by_tap(self.kernel)
        self.bias = conv.bias.data.repeat(self.phases)
        self.scales: Tensor | None = None
        self.kept: dict[Hashable, Any] = {}

    def forward(self, bev: Map) -> Map:
        if not use_cpu_kernel():
            return self.plain(bev)
        keep_to_free_cores()
        bev = compact(bev).with_zero_row() if self.pointwise else compact(bev)
        rows = bev.rows.contiguous() if bev.tensor is None else bev.rows.clone()  # it may change
        return DeferredMap(self, CompactMap(rows, bev.layout, bev.scales))

    def quantise(self, scales: Tensor) -> None:
        """From now on give uint8 rows, in steps of (C,) `scales`."""
        self.scales, self.kept = scales, {}

    def table(self, source: CompactMap, layout: Layout) -> Tensor:
        """All the rows of the output."""
        rows = self._input(source)
        integer = self.scales is not None and not rows.is_floating_point()
        out = rows.new_empty(layout.size, len(self._stored()) if integer else self.channels)
        if self.pointwise:
            multiply_neighbours(
                rows, None, self._fast(source), out.view(len(rows), self.phases * out.shape[1])
            )
        else:
            step, ground = source.layout.step(self.window), layout.ground.count
            out[:ground] = self._ground_rows(source, integer)
            if self.window.stride == 1 and winograd.suits(self.kernel, rows.dtype):
                winograd.convolve_tiles(rows, step.tiles(_TILE), self._tiled(), out, self.bias)
            else:
                neighbours = torch.from_numpy(step.neighbours(step.cells))
                if pairs.suits(rows, neighbours, self.channels):
                    strips = self._once("strips", lambda: pairs.strips(self.kernel))
                    pairs.convolve_pairs(rows, neighbours, strips, out[ground:], self.bias)
                else:
                    multiply_neighbours(rows, neighbours, self._fast(source), out[ground:])
        return out if integer or self.scales is None else self._quantised(out)

    def exact(self, source: CompactMap, neighbours: np.ndarray) -> Tensor:
        """The fp32 rows that (M, taps) rows of the input make."""
        multiply = self._once("exact", lambda: matrix(self.weight, self.bias, relu=True))

        def in_floats(rows: Tensor) -> Tensor:
            taps = source.values(rows.unflatten(1, (neighbours.shape[1], -1)))
            return multiply(taps.flatten(1).float())

        out = torch.empty(len(neighbours), len(self.weight))
        multiply_neighbours(source.rows, torch.from_numpy(neighbours), in_floats, out)
        return out

    def projected(self, source: CompactMap, weight: Tensor) -> Tensor:
        """A pointwise unit and then an (N, C) `weight`, without the wide table in between."""
        rows, first = self._input(source), self._fast(source)

        def projection() -> Matrix:
            if self.scales is None or source.scales is None:
                return matrix(weight.to(self.dtype))
            usual = first(source.open_ground()[None]).view(self.phases, -1).float().mean(0)
            zeros = torch.zeros(len(weight))
            return integer_matrix(
                (weight * self.scales)[:, self._stored()], zeros, usual, False, self.dtype
            )

        key = "projection", weight.detach().numpy().tobytes(), source.scales is None
        second = self._once(key, projection)

        def both(rows: Tensor) -> Tensor:
            return second(first(rows).view(len(rows) * self.phases, -1)).view(len(rows), -1)

        out = torch.empty(len(rows), self.phases * len(weight), dtype=self.dtype)
        multiply_neighbours(rows, None, both, out, len(self.weight) * rows.element_size())
        return out.view(-1, len(weight))

    def _ground_rows(self, source: CompactMap, integer: bool) -> Tensor:
        """The output on empty ground. It is cached, since frames do not change the input there."""
        ground = source.layout.ground
        inputs, kept = source.rows[: ground.count], self.kept.get("ground")
        if kept is None or kept[0] is not ground or not torch.equal(kept[1], inputs):
            with torch.autocast("cpu", enabled=False):
                rows = self.exact(source, source.layout.step(self.window).ground_neighbours)
            rows = self._quantised(rows) if integer else rows
            kept = self.kept["ground"] = ground, inputs.clone(), rows
        return kept[2]

    def _input(self, source: CompactMap) -> Tensor:
        return source.rows.to(self.dtype) if source.scales is None else source.rows

    def _tiled(self) -> Matrix:
        return self._once(
            "tiled", lambda: block_matrix(winograd.tile_weights(self.kernel, self.dtype, _TILE))
        )

    def _fast(self, source: CompactMap) -> Matrix:
        """Rows in the input's precision -> rows in the same."""

        def build() -> Matrix:
            if source.scales is None or self.scales is None:
                return matrix(self.weight.to(self.dtype), self.bias, relu=True)
            taps = self.weight.shape[1] // len(source.scales)
            inputs, outputs = source.scales.repeat(taps), self.scales.repeat(self.phases)
            weight = (self.weight * inputs / outputs[:, None])[outputs > 0][:, inputs > 0]
            bias, usual = (self.bias / outputs)[outputs > 0], source.open_ground().repeat(taps)
            return integer_matrix(weight, bias, usual, True, torch.uint8)

        scales = b"" if source.scales is None else source.scales.numpy().tobytes()
        return self._once(("fast", scales), build)

    def _quantised(self, rows: Tensor) -> Tensor:
        assert self.scales is not None
        steps = (rows / self.scales).round_().clamp_(max=255).to(torch.uint8)
        return steps if len(self._stored()) == self.channels else steps[:, self._stored()]

    def _stored(self) -> Tensor:
        """The channels that a table of uint8 holds."""
        return self._once("stored", lambda: torch.as_tensor(self.scales).nonzero()[:, 0])

    def _once(self, name: Hashable, build: Callable[[], Any]) -> Any:
        if name not in self.kept:
            with torch.autocast("cpu", enabled=False):
                self.kept[name] = build()
        return self.kept[name]


class DeferredMap(CompactMap):
    """A `FastUnit`'s output, computed on demand: only the cells or projection that is asked for."""

    def __init__(self, unit: FastUnit, source: CompactMap) -> None:
        self.unit, self.source, self.scales = unit, source, unit.scales

    @property
    def shape(self) -> tuple[int, ...]:
        step = None if self.unit.pointwise else self.source.layout.step(self.unit.window)
        size, *sides = self.layout.index.shape if step is None else step.shape
        return size, self.unit.channels, *sides

    @cached_property
    def layout(self) -> Layout:  # type: ignore[override]
        layout, window = self.source.layout, self.unit.window
        return (
            layout.upsampled(window.stride) if self.unit.pointwise else layout.step(window).layout
        )

    @cached_property
    def rows(self) -> Tensor:  # type: ignore[override]
        return self.unit.table(self.source, self.layout)

    def with_zero_row(self) -> CompactMap:
        return self  # every cell of a unit's output has a row

    def at(self, cells: Tensor) -> Tensor:
        unit, wanted = self.unit, cells.numpy().ravel()
        if unit.pointwise:
            parents, phases = np.divmod(self.layout.index.take(wanted), unit.phases)
            distinct, places = np.unique(parents, return_inverse=True)
            neighbours, places = distinct[:, None], places * unit.phases + phases
        else:
            distinct, places = np.unique(wanted, return_inverse=True)
            neighbours = self.source.layout.step(unit.window).neighbours(distinct)
        rows = unit.exact(self.source, neighbours).view(-1, unit.channels)
        return rows.index_select(0, torch.from_numpy(places)).view(*cells.shape, unit.channels)

    def projected(self, weight: Tensor) -> Tensor:
        if self.unit.pointwise:
            return self.unit.projected(self.source, weight)
        return super().projected(weight)
