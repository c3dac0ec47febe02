"""The pillar feature network of PointPillars, on ragged points."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from pillars.cpu.jit import has_fixed_shapes, use_cpu_kernel
from pillars.encoders.caps import Caps
from pillars.encoders.fused import pooled_features
from pillars.encoders.grouping import Pillars, group_points
from pillars.encoders.point_layers import PooledLayers
from pillars.errors import InputError, require_choice
from pillars.geometry.groups import scatter_max
from pillars.grid import Grid
from pillars.sparse import SparseMap
from pillars.stages import Encoder, Level


class PillarEncoder(Encoder):
    """Decorates each point, passes it through shared layers and keeps each pillar's maximum.

    decorations: the columns of a decorated point, in order: `xyz`; `fields` (all the others);
        `cluster` (offset from the pillar's mean); `pillar_xy` and `pillar_z` (from its centre);
        `distance` (from the sensor).
    channels: see `PooledLayers`.
    max_points, max_pillars, cap_rule: see `Caps`. `max_pillars_training` holds while training.
    padded_slots: treat a pillar's unused slots as zero points, as padded implementations do.
    balanced: bring the columns to about the same spread. In metres, x and y drown the offsets
        within a pillar, and the network takes several times as long to learn from those.
    """

    capped_points: Tensor
    scales: Tensor | None

    def __init__(
        self,
        grid: Grid,
        fields: Sequence[str],
        decorations: Sequence[str] = ("xyz", "fields", "cluster", "pillar_xy", "pillar_z"),
        channels: Sequence[int] = (64,),
        max_points: int | None = None,
        max_pillars: int | None = None,
        max_pillars_training: int | None = None,
        cap_rule: str = "random",
        padded_slots: bool = False,
        balanced: bool = True,
    ) -> None:
        super().__init__()
        if padded_slots and max_points is None:
            raise InputError("encoder.padded_slots needs encoder.max_points, the number of slots.")
        self.grid = grid
        self.decorations = list(decorations)
        self.feature_names = _feature_names(decorations, fields)
        self.caps = Caps(max_points, max_pillars, cap_rule)
        self.training_caps = replace(self.caps, pillars=max_pillars_training or max_pillars)
        self.slots = max_points if padded_slots else None
        self.layers = PooledLayers(len(self.feature_names), channels)
        self.outputs = (Level(channels[-1], 1),)
        self.register_buffer("capped_points", torch.tensor(0), persistent=False)
        scales = _balancing_scales(self.feature_names, grid) if balanced else None
        self.register_buffer("scales", scales, persistent=False)

    def forward(self, points: Tensor, frames: Tensor, batch_size: int) -> tuple[SparseMap]:
        caps = self.training_caps if self.training else self.caps
        pillars = group_points(points, frames, batch_size, self.grid, caps)
        self.capped_points.add_(pillars.capped)
        counts: Tensor | None = (ones := pillars.kept.to(points.dtype))
        populations = pillars.sum(ones[:, None])
        rows, owners = self.scaled(self._decorate(points, pillars, populations)), pillars.of_point
        dump, may_wait = pillars.cells.shape[0], rows.is_cuda and not has_fixed_shapes()
        if self.slots is not None:
            unused = (self.slots - populations[:-1, 0]) * (populations[:-1, 0] > 0)
            padded = torch.where(unused > 0, torch.arange(dump, device=points.device), dump)
            rows = torch.cat([rows, rows.new_zeros(dump, rows.shape[1])])
            owners, counts = torch.cat([owners, padded]), torch.cat([ones, unused])
        elif self.training and may_wait and len(kept := pillars.kept.nonzero()[:, 0]) > 1:
            # Without the points that are left out, BatchNorm needs no weights.
            rows, owners, counts = rows[kept], owners[kept], None

        # bf16 would round coordinates by up to 0.25 m.
        with torch.autocast(points.device.type, enabled=False):
            pooled = self._pooled(rows, owners, counts, dump + 1)
        return (
            SparseMap(pooled[:-1], pillars.cells, (batch_size, self.grid.height, self.grid.width)),
        )

    def scaled(self, rows: Tensor) -> Tensor:
        """(N, F) decorated points, as the first layer takes them."""
        return rows if self.scales is None else rows * self.scales

    def input_scales(self) -> dict[str, Tensor]:
        return {} if self.scales is None else {"layers.0.linear.weight": self.scales}

    def named_axes(self) -> dict[str, tuple[int, list[str]]]:
        return {"layers.0.linear.weight": (1, self.feature_names)}

    def _pooled(self, rows: Tensor, owners: Tensor, counts: Tensor | None, pillars: int) -> Tensor:
        learning = self.training or torch.is_grad_enabled()
        if not learning and use_cpu_kernel(rows) and rows.dtype == torch.float32:
            return pooled_features(list(self.layers), rows, owners, pillars)
        return self.layers(rows, counts, owners, lambda rows: scatter_max(rows, owners, pillars))

    def _decorate(self, points: Tensor, pillars: Pillars, populations: Tensor) -> Tensor:
        """(N, D) -> (N, F), zero for the points that are left out."""
        values = points.T.contiguous()  # rows of 3 or 4 values do not vectorise
        xyz, owners = values[:3], pillars.of_point.expand(3, -1)
        means = xyz.new_zeros(3, populations.shape[0]).scatter_add(1, owners, xyz) / populations.T
        centres = self.grid.centres(pillars.cells % (self.grid.height * self.grid.width))
        from_centre = xyz - torch.cat([centres, centres.new_zeros(1, 3)]).T.gather(1, owners)
        columns = {
            "xyz": xyz,
            "fields": values[3:],
            "cluster": xyz - means.gather(1, owners),
            "pillar_xy": from_centre[:2],
            "pillar_z": from_centre[2:],
        }
        if "distance" in self.decorations:
            columns["distance"] = xyz.square().sum(0, keepdim=True).sqrt()
        decorated = torch.cat([columns[name] for name in self.decorations])
        return torch.where(pillars.kept, decorated, 0).T.contiguous()


def _balancing_scales(names: Sequence[str], grid: Grid) -> Tensor:
    """(F,) by the grid, so that they suit a table top as they do a road. Where a point lies in the
    scene counts for least, since an object looks much the same anywhere."""
    across = 0.6 / (max(grid.width, grid.height) * grid.pillar_size)
    up, within = 4 / (grid.range[5] - grid.range[2]), 2 / grid.pillar_size
    scales = {"x": across, "y": across, "distance": across}
    scales |= {"z": up, "pillar_z": up, "cluster_z": 2 * up}
    scales |= dict.fromkeys(["cluster_x", "cluster_y", "pillar_x", "pillar_y"], within)
    return torch.tensor([scales.get(name, 1.0) for name in names])


def _feature_names(decorations: Sequence[str], fields: Sequence[str]) -> list[str]:
    columns = {
        "xyz": fields[:3],
        "fields": fields[3:],
        "cluster": ["cluster_x", "cluster_y", "cluster_z"],
        "pillar_xy": ["pillar_x", "pillar_y"],
        "pillar_z": ["pillar_z"],
        "distance": ["distance"],
    }
    for name in decorations:
        require_choice("encoder.decorations", name, columns)
    return [column for name in decorations for column in columns[name]]
