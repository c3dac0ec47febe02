import pytest
import torch

from tests.helpers import TINY, finish, start, weights_in


@pytest.mark.slow
@pytest.mark.parametrize("devices", [1, 2])
def test_a_run_stops_names_the_frame_and_the_term_and_keeps_its_checkpoint(devices):
    spoil = "+augmentation.spoil={_target_:tests.faults.Spoil,frame:simulated-train-0003,epoch:1}"
    printed = finish(
        start(
            "train", *TINY, spoil, f"trainer.devices={devices}", "save_every_steps=1", "output=run"
        ),
        code=1,
    )
    assert "the box loss is inf on frames" in printed and "simulated-train-0003" in printed
    assert "Traceback" not in printed
    assert all(map(torch.all, map(torch.isfinite, weights_in("run").values())))
