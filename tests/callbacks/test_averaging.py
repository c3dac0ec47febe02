import torch

from pillars import load_settings
from tests.helpers import TINY


def test_even_a_short_runs_average_has_left_its_random_start(run):
    run("train", *TINY, "callbacks=averaging", "trainer.max_epochs=10", "output=run")
    torch.manual_seed(0)
    start = load_settings(*TINY).blueprint().build().encoder.layers[0].linear.weight
    saved = torch.load("run/checkpoints/last.ckpt", weights_only=True)
    average, current = (
        saved[key]["network.encoder.layers.0.linear.weight"]
        for key in ("state_dict", "current_model_state")
    )
    assert 0 < (average - current).norm() < 0.1 * (start - current).norm()
