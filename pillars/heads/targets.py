"""A batch's training targets for all of a head's branches. They depend on the labels alone, so they
are built on the host, in a loader's worker if there is one, and the GPU never waits for a size."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass

import torch
from torch import Tensor

from pillars.device import to_device
from pillars.heads.anchors import Anchors
from pillars.heads.contracts import Assigner
from pillars.structures import Batch, mapped


@dataclass(frozen=True, eq=False)
class Targets:
    """The P positives of all the branches, in their order. A slot is a position in the flattened
    (B, S) logits, where a frame's S are those of one branch after another."""

    counts: list[int]  # of each branch's positives
    anchors: Tensor  # (P,) numbers within the branch
    priors: Tensor  # (P, 7) those anchors' boxes
    boxes: Tensor  # (P, 7)
    velocity: Tensor  # (P, 2)
    labels: Tensor  # (P,)
    frames: Tensor  # (P,)
    branches: Tensor  # (P,)
    slots: Tensor  # (P,)
    ignored: Tensor  # (I,) slots
    soft_slots: Tensor  # (T,)
    soft_values: Tensor  # (T,)
    totals: Tensor  # (2, branches) how many slots have a target of 1, and how many are positives

    def of_branches(self) -> tuple[Tensor, ...]:
        """Each branch's `anchors`."""
        return self.anchors.split(self.counts)

    def scores(self, logits: Tensor) -> Tensor:
        """A target for each of the flattened logits."""
        targets = torch.zeros_like(logits)
        targets.scatter_reduce_(0, self.soft_slots, self.soft_values.to(logits.dtype), "amax")
        return targets.index_fill_(0, self.slots, 1)

    def without_ignored(self, losses: Tensor) -> Tensor:
        return losses.index_fill(0, self.ignored, 0) if len(self.ignored) else losses


class TargetBuilder:
    """With `every_class`, an anchor has a logit for each class of its branch; otherwise just one.

    It is no module, so that its anchors and its assigner stay on the host.
    """

    def __init__(self, assigner: Assigner, branches: Sequence[Anchors], every_class: bool) -> None:
        self.assigner, self.branches = assigner, deepcopy(list(branches))
        self.widths = [len(anchors.labels) if every_class else 1 for anchors in branches]
        self.sizes = [a.per_frame * width for a, width in zip(branches, self.widths, strict=True)]

    def __call__(self, batch: Batch) -> Targets:
        """On the batch's device."""
        if isinstance(batch.targets, Targets):
            return batch.targets
        labels = batch.labels_on_host()
        parts = [self._of_branch(number, labels) for number in range(len(self.branches))]
        joined = {
            name: torch.cat([getattr(part, name) for part in parts], 1 if name == "totals" else 0)
            for name in vars(parts[0]).keys() - {"counts"}
        }
        targets = Targets([len(part.anchors) for part in parts], **joined)
        return mapped(targets, lambda tensor: to_device(tensor, batch.points.device))

    def _of_branch(self, number: int, batch: Batch) -> Targets:
        anchors, width = self.branches[number], self.widths[number]
        matches = self.assigner(anchors, batch)
        positives, own, nothing = matches.positives, matches.boxes, matches.positives[:0]
        columns = (batch.labels[:, None] == anchors.labels).long().argmax(1) * (width > 1)

        def first_slots(anchor: Tensor) -> Tensor:
            frame, place = anchor // anchors.per_frame, anchor % anchors.per_frame
            return frame * sum(self.sizes) + sum(self.sizes[:number]) + place * width

        slots = first_slots(positives) + columns[own]
        ignored = first_slots(nothing if matches.ignored is None else matches.ignored)
        soft_slots, soft_values = nothing, batch.boxes.new_zeros(0)
        if (soft := matches.soft) is not None:
            soft_slots, soft_values = first_slots(soft.anchors) + columns[soft.boxes], soft.values
        peaks = torch.cat([slots, soft_slots[soft_values == 1]]).unique()
        return Targets(
            counts=[len(positives)],
            anchors=positives,
            priors=anchors.boxes(positives),
            boxes=batch.boxes[own],
            velocity=batch.velocity[own],
            labels=batch.labels[own],
            frames=batch.box_frames[own],
            branches=torch.full_like(positives, number),
            slots=slots,
            ignored=(ignored[:, None] + torch.arange(width)).flatten(),
            soft_slots=soft_slots,
            soft_values=soft_values,
            totals=torch.tensor([[len(peaks)], [len(positives)]], dtype=torch.float32),
        )
