"""PointPillars as it is usually written: padded pillars, torch's own layers, every anchor's box.

It takes a Pillars network's weights, and keeps its target assignment, losses and NMS, which are
faster than the usual ones.
"""

from copy import deepcopy

import torch
from torch import nn

from pillars.heads.anchor_branches import AnchorOutputs
from pillars.network import Network
from pillars.stages import Encoder

SLOTS = 32


def plain_network(network):
    plain = Network(
        network.task, PaddedEncoder(network.encoder), *deepcopy((network.backbone, network.head))
    )
    plain.skips_ground = False
    for block in [*plain.backbone.blocks, plain.backbone.resamplers]:
        for number, unit in enumerate(block):
            conv = unit.conv.to(memory_format=torch.contiguous_format)
            block[number] = nn.Sequential(conv, _norm(nn.BatchNorm2d, unit.norm), nn.ReLU(True))
    plain.head.branches[0] = DenseBranch(plain.head.branches[0])
    return plain


class PaddedEncoder(Encoder):
    def __init__(self, encoder):
        super().__init__()
        (layer,) = encoder.layers
        self.grid, self.decorations = encoder.grid, encoder.decorations
        self.linear, self.norm = deepcopy(layer.linear), _norm(nn.BatchNorm1d, layer.norm)

    def forward(self, points, frames, batch_size):
        grid, per_frame = self.grid, self.grid.height * self.grid.width
        cells = grid.cells(points)
        cells, order = (cells + frames * per_frame)[inside := cells >= 0].sort(stable=True)
        occupied, counts = cells.unique_consecutive(return_counts=True)
        slot = torch.arange(SLOTS, device=points.device)
        used = (slot < counts[:, None])[..., None]
        slots = (
            points[inside][order][((counts.cumsum(0) - counts)[:, None] + slot) * used[..., 0]]
            * used
        )
        xyz = slots[..., :3]
        offsets = xyz - grid.centres(occupied % per_frame)[:, None]
        columns = {
            "xyz": xyz,
            "fields": slots[..., 3:],
            "cluster": xyz - xyz.sum(1, keepdim=True) / used.sum(1, keepdim=True),
            "pillar_xy": offsets[..., :2],
            "pillar_z": offsets[..., 2:],
        }
        decorated = torch.cat([columns[name] for name in self.decorations], 2) * used
        features = self.norm(self.linear(decorated).transpose(1, 2)).relu().amax(2)
        canvas = features.new_zeros(batch_size, features.shape[1], per_frame)
        canvas[occupied // per_frame, :, occupied % per_frame] = features
        return (canvas.unflatten(2, (grid.height, grid.width)),)


class DenseBranch(nn.Module):
    def __init__(self, branch):
        super().__init__()
        self.anchors, self.labels = branch.anchors, branch.labels
        self.layers = nn.ModuleList([branch.scores, branch.residuals, branch.bins])

    def forward(self, maps):
        joined = torch.cat(tuple(maps), 1)
        logits, *others = (
            nn.functional.conv2d(joined, layer.weight[..., None, None], layer.bias)
            .permute(0, 2, 3, 1)
            .reshape(len(joined), self.anchors.per_frame, -1)
            for layer in self.layers
        )
        return AnchorOutputs(logits, others)

    def regress(self, features, index):
        return [values.flatten(0, 1)[index].float() for values in features]


def _norm(kind, norm):
    plain = kind(norm.num_features, norm.eps, norm.momentum)
    plain.load_state_dict(norm.state_dict())
    return plain
