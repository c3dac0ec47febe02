"""The pillar net's layers for inference on the CPU. They are tested against the tensor path."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.nn.utils.fusion import fuse_linear_bn_weights

from pillars.cpu.jit import threaded
from pillars.sparse.matrix import matrix
from pillars.sparse.rows import chunks, operand


def pooled_features(layers: Sequence[Any], rows: Tensor, owners: Tensor, pillars: int) -> Tensor:
    """(N, F) decorated points and their (N,) pillars -> the last layer's (pillars, C) maxima.

    What a pooled vector adds to the next layer is worked out once per pillar, not per point.
    """
    pooled = None
    for layer in layers:
        norm = layer.norm
        statistics = norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        weight, bias = (
            p.data for p in fuse_linear_bn_weights(layer.linear.weight, None, *statistics)
        )
        own, through_pool = weight[:, : rows.shape[1]], weight[:, rows.shape[1] :]
        offsets = bias[None] if pooled is None else bias.addmm(pooled, through_pool.T)
        pooled, multiply = torch.zeros(pillars, len(bias)), matrix(own)
        outputs = torch.empty(len(rows) * (layer is not layers[-1]), len(bias))
        for chunk in chunks(len(rows), 8 * len(bias), rows.device):
            products = multiply(operand(rows, None, chunk))
            _pool(products, offsets, owners[chunk], pooled, outputs[chunk], torch.get_num_threads())
        rows = outputs
    assert pooled is not None
    return pooled


@threaded
def _pool(
    products: np.ndarray,
    offsets: np.ndarray,
    owners: np.ndarray,
    pooled: np.ndarray,
    outputs: np.ndarray,
    parts: int,
) -> None:
    for part in prange(parts):  # each owns a run of pillars
        first, stop = part * len(pooled) // parts, (part + 1) * len(pooled) // parts
        for point in range(len(owners)):
            if first <= owners[point] < stop:
                owner = np.uint64(owners[point])
                source = owner if len(offsets) > 1 else np.uint64(0)
                for channel in range(pooled.shape[1]):
                    value = products[point, channel] + offsets[source, channel]
                    pooled[owner, channel] = max(pooled[owner, channel], value)
                for channel in range(pooled.shape[1] if len(outputs) else 0):
                    value = products[point, channel] + offsets[source, channel]
                    outputs[point, channel] = max(value, np.float32(0))
