"""Which cells of Pillar-OD's head predict each box."""

import math

import torch
from torch import Tensor

from pillars.heads.anchors import Anchors
from pillars.structures import Batch


class Priors(Anchors):
    """Each class's typical box in every cell. They scale the residuals, and are never matched."""

    def under(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The (P,) priors whose cell's centre lies in a footprint of their class, and their (P,)
        boxes. A box that covers no centre takes the nearest, and a contested cell the nearer box.
        """
        centres, sizes = batch.boxes[:, :2], batch.boxes[:, 3:5]
        reach = (sizes.norm(dim=1, keepdim=True) + self.spacing) / 2
        squares = torch.cat([centres - reach, centres + reach], 1)
        box, prior = self._nearby_pairs(batch, squares, any_class=False)
        x, y = (self.boxes(prior)[:, :2] - centres[box]).unbind(1)
        cos, sin = batch.boxes[box, 6].cos(), batch.boxes[box, 6].sin()
        local = torch.stack([x * cos + y * sin, y * cos - x * sin], 1)
        distance = x.hypot(y)
        nearest = distance.new_full((len(sizes),), math.inf).scatter_reduce(
            0, box, distance, "amin"
        )
        claims = (local.abs() <= sizes[box] / 2).all(1) | (distance == nearest[box])
        order = distance[claims].argsort(stable=True)
        box, prior = box[claims][order], prior[claims][order]
        prior, order = prior.sort(stable=True)
        first = prior.diff(prepend=prior.new_tensor([-1])) > 0
        return prior[first], box[order][first]
