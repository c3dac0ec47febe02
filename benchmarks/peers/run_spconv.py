"""Sparse layers in spconv's CPU build, from a description in plain values."""

import time

import spconv.pytorch as spconv
import torch
from serve import serve
from torch import nn


class Unit(nn.Module):
    def __init__(self, weight, windows, key, norm, eps, relu):
        super().__init__()
        outputs, inputs, *kernel = weight.shape
        if windows:
            kind = getattr(spconv, f"SparseConv{len(kernel)}d")
            self.conv = kind(inputs, outputs, *zip(*windows, strict=True), bias=False)
        else:
            kind = getattr(spconv, f"SubMConv{len(kernel)}d")
            self.conv = kind(inputs, outputs, 3, padding=1, bias=False, indice_key=key)
        self.conv.weight.data = torch.tensor(weight).movedim(1, -1).contiguous()
        self.norm, self.relu = nn.BatchNorm1d(outputs, eps), relu
        self.norm.load_state_dict({name: torch.tensor(value) for name, value in norm.items()})

    def forward(self, sparse):
        sparse = self.conv(sparse)
        rows = self.norm(sparse.features)
        return sparse.replace_feature(rows.relu_() if self.relu else rows)


class Residual(nn.Sequential):
    def forward(self, sparse):
        return sparse.replace_feature((super().forward(sparse).features + sparse.features).relu_())


def build(layer):
    if "parts" not in layer:
        return Unit(**layer)
    return (Residual if layer["residual"] else nn.Sequential)(*map(build, layer["parts"]))


@torch.no_grad()
def run(layers, inputs):
    """-> the seconds for each input after a warm-up, and the first one's output cells and rows."""
    network, seconds = build(layers).eval(), []
    inputs = [(torch.tensor(rows), torch.tensor(cells), shape) for rows, cells, shape in inputs]
    for features in [inputs[0], *inputs]:
        start = time.perf_counter()
        network(spconv.SparseConvTensor(*features, 1))
        seconds.append(time.perf_counter() - start)
    torch.set_num_threads(1)  # with more, spconv's CPU build gives wrong sums
    first = network(spconv.SparseConvTensor(*inputs[0], 1))
    return {"seconds": seconds[1:], "cells": first.indices.numpy(), "rows": first.features.numpy()}


if __name__ == "__main__":
    serve(globals())
