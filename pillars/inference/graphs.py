"""Points to boxes as one compiled graph of fixed shapes, replayed as a CUDA graph on a GPU."""

import threading
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from pillars.network import Network
from pillars.structures import BoxSlots

_LEAST_POINTS = 2**15
_MOST_GRAPHS = 128  # above what the sizes of clouds and batches can come to


class StaticGraphs:
    """`network.detect`, compiled once per batch size and power of two of points.

    The host waits only for the result, which comes back in one copy. One graph runs at a time, so
    they all share their memory.
    """

    def __init__(self, network: Network) -> None:
        network.require_static_shapes("compiled")
        self.network, self._lock = network, threading.Lock()
        self._compiled = torch.compile(self._packed, fullgraph=True, dynamic=False)
        self._pool: Any = None
        self._graphs: dict[tuple[int, int], tuple[Tensor, Tensor, Callable[[], Tensor]]] = {}

    def __call__(self, points: Tensor, frames: Tensor, batch_size: int) -> BoxSlots:
        count = len(points)
        room = max(1 << (count - 1).bit_length(), _LEAST_POINTS)
        with self._lock:  # a graph has one set of inputs
            if (room, batch_size) not in self._graphs:
                inputs = points.new_full((room, points.shape[1]), torch.nan), frames.new_zeros(room)
                self._graphs[room, batch_size] = *inputs, self._record(*inputs, batch_size)
            graph_points, graph_frames, run = self._graphs[room, batch_size]
            graph_points[:count], graph_frames[:count] = points, frames
            graph_points[count:], graph_frames[count:] = torch.nan, batch_size - 1
            return BoxSlots.unpacked(run().cpu())

    def _packed(self, points: Tensor, frames: Tensor, batch_size: int) -> Tensor:
        return self.network.detect(points, frames, batch_size).packed()

    def _record(self, points: Tensor, frames: Tensor, batch_size: int) -> Callable[[], Tensor]:
        def run() -> Tensor:
            return self._compiled(points, frames, batch_size)

        limit = torch._dynamo.config.patch(recompile_limit=_MOST_GRAPHS)
        if points.device.type != "cuda":
            with limit:
                run()
            return run
        with limit, torch.cuda.device(points.device):
            stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
            stream.wait_stream(torch.cuda.current_stream())
            self._pool = self._pool or torch.cuda.graph_pool_handle()
            with torch.cuda.stream(stream):
                for _ in range(3):  # compiling and tuning cannot be recorded
                    run()
                with torch.cuda.graph(graph, self._pool, stream, capture_error_mode="thread_local"):
                    result = run()
            torch.cuda.current_stream().wait_stream(stream)

        def replay() -> Tensor:
            graph.replay()
            return result

        return replay
