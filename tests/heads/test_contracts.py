"""Assigners and losses, chosen in the config and stored in checkpoints."""

from pathlib import Path

import pytest
import torch

from pillars import InputError, Objects, load_settings
from pillars.checkpoint import Checkpoint
from pillars.heads import BoxLoss, RotatedIouLoss
from pillars.plugins import installed_targets
from tests.helpers import SMALL_NETWORK, batch_of, cloud

SMALL = [*SMALL_NETWORK, "dataset.grid.range=[0,-5.12,-3,10.24,5.12,1]", "dataset.velocity=true"]
OBJECTS = Objects.of([[5, 1, -1, 3.9, 1.6, 1.5, 0.3], [2, -3, -1, 0.7, 0.6, 1.7, 2]], [0, 1], 1.0)
CHOICES = [
    f"{group}={name}"
    for group in ("assigner", "class_loss", "box_loss")
    for name in installed_targets(group)
]
OWN = {
    "anchor": ["assigner=max_iou", "class_loss=focal", "box_loss=smooth_l1"],
    "center": [
        "assigner=gaussian",
        "class_loss=gaussian_focal",
        "box_loss=smooth_l1",
        "box_loss.beta=0",
    ],
    "pillar": ["assigner=footprint", "class_loss=focal", "box_loss=smooth_l1"],
}
KEYS = {
    "anchor": ["head.focal_gamma=1.5", "head.smooth_l1_beta=0.5", "head.match_any_class=true"],
    "center": ["head.min_radius=4"],
    "pillar": [],
}


class Squared(BoxLoss):
    def forward(self, pairs):
        return pairs.residuals.square().sum(1)


def losses(*overrides, objects=OBJECTS):
    network, batch = (
        load_settings(*SMALL, *overrides).build_network(),
        batch_of((cloud(900), objects)),
    )
    terms = network.loss(network.outputs(batch), batch)
    sum(terms.values()).backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())
    return {name: term.item() for name, term in terms.items()}


def saved(*overrides):
    settings = load_settings(*SMALL, *overrides)
    Checkpoint(settings.blueprint(), settings.build_network().state_dict(), Path("m.ckpt")).save()
    return torch.load("m.ckpt", weights_only=True)


@pytest.mark.parametrize("head", OWN)
def test_naming_a_heads_own_parts_changes_nothing_and_its_keys_still_reach_them(head):
    common = [f"head={head}", *KEYS[head]]
    assert losses(*common, *OWN[head]) == losses(*common)
    assert not KEYS[head] or losses(*common) != losses(f"head={head}")


@pytest.mark.parametrize("head", OWN)
def test_any_other_part_changes_any_heads_loss_and_copes_with_no_boxes(head):
    usual = losses(f"head={head}")
    for choice in set(CHOICES) - set(OWN[head]):
        assert losses(f"head={head}", choice) != usual, choice
        assert losses(f"head={head}", choice, objects=Objects.of())["box"] == 0


def test_a_part_is_stored_by_name_with_all_its_arguments():
    stored = saved("box_loss=rotated_iou", "box_loss.iou_weight=3", "~box_loss.beta")["pillars"]
    arguments = {"iou_weight": 3, "residual_weight": 1, "beta": 1 / 9}
    assert stored["box_loss"] == {"name": "rotated_iou", "arguments": arguments}
    loss = Checkpoint.load("m.ckpt").network().head.box_loss
    assert (type(loss), loss.iou_weight) == (RotatedIouLoss, 3)


def test_a_part_from_a_checkpoint_is_untrusted():
    content = saved(f"+box_loss._target_={__name__}.Squared")
    with pytest.raises(InputError, match=f"box_loss is the local class.*trust={__name__}.Squared"):
        Checkpoint.load("m.ckpt")
    assert type(Checkpoint.load("m.ckpt", trust=Squared).network().head.box_loss) is Squared
    content["pillars"]["box_loss"] = {"name": "os.mkdir", "arguments": {"path": "ran"}}
    torch.save(content, "m.ckpt")
    with pytest.raises(InputError, match="not installed"):
        Checkpoint.load("m.ckpt")


def test_a_class_of_the_wrong_kind_is_refused():
    with pytest.raises(InputError, match=r"must subclass pillars\.heads\.Assigner"):
        losses("+assigner._target_=pillars.heads.FocalLoss")
