import math

import pytest
import torch

from pillars import Detector, InputError
from pillars.config.nested import assign
from tests.helpers import fitted_checkpoint


def spoilt(change):
    fitted_checkpoint()
    content = torch.load("model.ckpt")
    change(content)
    torch.save(content, "model.ckpt")
    return "model.ckpt"


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("backbone.arguments.channels", [4096] * 3, "need far more than"),
        ("backbone.arguments.layers", [64] * 3, "need far more than"),
        ("task.grid", {"range": [0, 0, -3, 1024, 1024, 1], "pillar_size": 0.125}, "8192 by 8192"),
        ("task.points.scaling", {"intensity": math.nan}, "task.points.scaling.intensity is nan"),
        ("task.points.ground", "low", "got `str` - at `\\$.ground`"),
    ],
)
def test_unsound_settings_are_refused_before_much_is_built(monkeypatch, key, value, message):
    path, sizes = spoilt(lambda content: assign(content["pillars"], key, value)), [0]
    monkeypatch.setattr(torch.nn.init, "kaiming_uniform_", lambda w, **_: sizes.append(w.numel()))
    with pytest.raises(InputError, match=message):
        Detector.load(path)
    assert sum(sizes) < 10**7


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tensor: tensor * math.nan, "weight holds NaN"),
        (lambda _: torch.zeros(1).expand(10**9), "claims more values"),
    ],
)
def test_unsound_weights_are_refused_by_name(change, message):
    def spoil(content):
        name = next(name for name in content["state_dict"] if name.endswith("weight"))
        content["state_dict"][name] = change(content["state_dict"][name])

    with pytest.raises(InputError, match=message):
        Detector.load(spoilt(spoil))
