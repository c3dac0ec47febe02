import os
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest
import torch

from pillars import InputError
from pillars.interop.torch_files import read_without_objects


class Trap:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def saved(content):
    torch.save(content, "old.pth", _use_new_zipfile_serialization=False)
    return Path("old.pth")


def test_the_legacy_format_gives_every_dtype_and_view():
    base = torch.randn(4, 6, generator=torch.Generator().manual_seed(0))
    dtypes = [torch.float16, torch.bfloat16, torch.float64, torch.int64, torch.uint8, torch.bool]
    state = OrderedDict({str(dtype): (9 * base.abs()).to(dtype) for dtype in dtypes})
    state |= {"base": base, "view": base.T[1:, ::2], "none": base.new_empty(0), "one": base.sum()}
    state["parameter"] = torch.nn.Parameter(base + 1)
    content = read_without_objects(saved({"state": state, "epoch": 3, "lr": np.float64(0.1)}))
    torch.testing.assert_close(content["state"], state, rtol=0, atol=0)
    assert content["epoch"] == 3


def test_no_code_in_it_runs():
    assert read_without_objects(saved({"trap": Trap(), "weight": torch.ones(1)}))["weight"] == 1
    assert not Path("ran").exists()


def test_it_is_refused_wherever_it_is_cut():
    whole = (path := saved({"a": torch.ones(20), "b": torch.ones(3)})).read_bytes()
    for length in range(0, len(whole), 7):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match="cut short"):
            read_without_objects(path)
