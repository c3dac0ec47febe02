from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from functools import partial

import numpy as np
import pytest
import torch
from torch._dynamo.utils import counters

from benchmarks.agreement import box_errors
from pillars import Detector, InputError
from tests.helpers import fitted_network

CAPPED = ["encoder.max_points=5", "encoder.max_pillars=900", "encoder.padded_slots=true"]
VOTE = "head.nms.vote=true"
CENTER = ["head=center", "head.grouped=false", "dataset.velocity=true"]


@pytest.fixture(autouse=True)
def _forget_graphs():
    torch._dynamo.reset()
    counters.clear()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("choices", "backend"),
    [([], "inductor"), (CENTER, "aot_eager"), ([*CAPPED, VOTE], "aot_eager")],
)
def test_one_static_graph_gives_the_same_boxes_for_any_cloud(monkeypatch, choices, backend):
    """With `fullgraph`, compiling fails at any step that needs a value on the host."""
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    network, (first, second) = fitted_network(*choices)
    plain, compiled = Detector(network), Detector(network, compile=True)
    for cloud in (first, second[::2], first):
        errors = box_errors([plain(cloud)], [compiled(cloud)], least_score=0)
        assert len(errors) >= 5 and errors.max() < 1e-3
    assert compiled(first[:0]).boxes.shape[1:] == (7,)
    assert counters["stats"]["unique_graphs"] == 1 and not counters["graph_break"]


def test_a_sparse_encoder_is_refused():
    with pytest.raises(InputError, match=r"cannot be compiled.*PillarNetEncoder"):
        Detector(fitted_network("encoder=pillarnet")[0], compile=True)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("choices", "precision", "within"),
    [([], "fp32", 0.01), (CENTER, "fp16", 0.05), (CAPPED, "bf16", 0.3)],
)
def test_cuda_graphs_give_the_cpus_boxes_in_batches_and_from_threads(choices, precision, within):
    network, clouds = fitted_network(*choices)
    expected = Detector(deepcopy(network))(clouds)
    eager, replayed = (Detector(network, "cuda", precision, compile=c) for c in (False, True))
    with ThreadPoolExecutor(2) as pool:
        results = [eager(clouds), replayed(clouds), list(pool.map(replayed, clouds))]
    for found in results:
        assert np.median(box_errors(expected, found, least_score=0)) < within


@pytest.mark.gpu
@pytest.mark.parametrize(
    "choices", [[], ["head=center"], ["head.grouped=true", VOTE], CAPPED, CENTER]
)
def test_a_gpu_gives_the_cpus_boxes_in_a_batch(choices):
    network, clouds = fitted_network(*choices)
    expected = Detector(deepcopy(network))(clouds)
    found = Detector(network, "cuda")(clouds)
    assert np.median(box_errors(expected, found, least_score=0)) < 0.01
    assert sum(map(len, found)) == pytest.approx(sum(map(len, expected)), rel=0.1)
