"""The sparse layers of SECOND and PillarNet beside spconv's CPU build: the same weights, real
frames, from occupied cells to the last layer's rows, neighbour search included."""

import statistics

import numpy as np
import torch
from torch import nn

from benchmarks.measure import compare, median_seconds
from benchmarks.peers import ask
from benchmarks.real import kitti_clouds, ten_sweeps
from pillars import load_settings
from pillars.cpu.allocator import keep_freed_memory
from pillars.encoders.sparse_layers import SparseResidual, SparseUnit
from pillars.sparse.sites import Sites


def described(layer, stages):
    """As plain values. `stages` gains an entry at each strided layer; the layers in between share
    their neighbours."""
    if not isinstance(layer, SparseUnit):
        residual = isinstance(layer, SparseResidual)
        parts = [described(part, stages) for part in (layer.body if residual else layer)]
        return {"residual": residual, "parts": parts}
    if layer.windows:
        stages.append(layer)
    return {
        "weight": layer.weight.detach().numpy(),
        "windows": [tuple(window) for window in layer.windows or ()],
        "key": f"stage {len(stages)}",
        "norm": {name: value.numpy() for name, value in layer.norm.state_dict().items()},
        "eps": layer.norm.eps,
        "relu": layer.norm.relu,
    }


def second(clouds):
    encoder = load_settings("experiment=second").blueprint().build().encoder
    inputs = [encoder.voxel_features(*_alone(cloud)) for cloud in clouds]
    return nn.Sequential(encoder.first, encoder.layers), inputs


def pillarnet(clouds):
    encoder = load_settings("experiment=pillarnet").blueprint().build().encoder
    maps = [encoder.pillars(*_alone(cloud))[0] for cloud in clouds]
    return encoder.stages, [(bev.features, Sites(bev.cells, bev.shape)) for bev in maps]


def side_by_side(layers, inputs):
    """-> spconv's median seconds, ours, and the largest difference in the first input's rows."""
    for module in layers.modules():
        module.momentum = 1.0  # so that one pass gives BatchNorm real statistics
    layers(inputs[0])
    plain = [(rows.numpy(), _cells(sites), sites.shape[1:]) for rows, sites in inputs]
    theirs = ask("spconv", "run", layers=described(layers.eval(), []), inputs=plain)

    def ours(features):
        rows, sites = features
        return layers((rows, Sites(sites.keys, sites.shape)))  # with nothing kept from before

    rows, sites = ours(inputs[0])
    keys = np.ravel_multi_index(theirs["cells"].T, sites.shape)
    own_order, their_order = sites.keys.numpy().argsort(), keys.argsort()
    assert np.array_equal(sites.keys.numpy()[own_order], keys[their_order])
    difference = np.abs(rows.numpy()[own_order] - theirs["rows"][their_order]).max()
    return statistics.median(theirs["seconds"]), median_seconds(ours, inputs), difference


def _cells(sites):
    return np.stack(np.unravel_index(sites.keys.numpy(), sites.shape), 1).astype(np.int32)


def _alone(cloud):
    return torch.from_numpy(cloud), torch.zeros(len(cloud), dtype=torch.long), 1


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    keep_freed_memory()
    for build, clouds in [(second, kitti_clouds()[::3]), (pillarnet, [ten_sweeps()] * 3)]:
        theirs, ours, difference = side_by_side(*build(clouds))
        compare(build.__name__, "spconv", theirs, ours)
        print(f"  Outputs differ by {difference:.1e}")
