import pytest
import torch

from pillars.geometry.suppression import fixed_point_nms, nms
from tests.helpers import interpreted

triton = pytest.importorskip("triton")

CASES = [("rotated", [0.0, 0.3]), ("rotated", [0.01, 0.7]), ("circle", [1.5, 1.0])]


def crowd(seed, count=100):
    torch.manual_seed(seed)
    boxes = torch.rand(2, count, 7) * torch.tensor([20, 12, 1, 4, 2, 1, 6]) + 0.2
    scores = torch.randint(12, (2, count, 2)) / 12  # with ties and empty slots
    boxes[0, 1], scores[1, :, 1] = boxes[0, 0], 0
    return boxes, scores


def on_the_cpu(boxes, scores, kind, thresholds):
    return nms(boxes, scores, kind, thresholds)[0]


def in_the_interpreter():
    from pillars.geometry.suppression_triton import greedy_nms

    for seed, (kind, thresholds) in enumerate(CASES):
        (boxes, scores), limits = crowd(seed), torch.tensor([thresholds] * 2)
        ranked, order = scores.mT.contiguous().sort(dim=2, descending=True, stable=True)
        keep = greedy_nms(boxes, order, (ranked > 0).sum(2), limits, kind == "circle").mT
        assert keep.sum() > 30 and torch.equal(keep, on_the_cpu(boxes, scores, kind, thresholds))
        if min(thresholds):  # at 0, the tensor path's rounding decides
            assert torch.equal(keep, fixed_point_nms(boxes, scores, kind == "circle", limits)[0])


@pytest.mark.slow
def test_it_equals_the_tensor_path_and_the_cpus_kernel():
    interpreted("tests.geometry.test_suppression_triton")


@pytest.mark.slow
def test_it_compiles_for_an_h100(monkeypatch, tmp_path):
    from triton.backends.compiler import GPUTarget

    from pillars.geometry.suppression_triton import clashes, sweep

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    types = {"boxes": "*fp32", "order": "*i64", "counts": "*i64", "limits": "*fp32"}
    types |= {"table": "*i32", "keep": "*i8", "by_distance": "constexpr", "span": "constexpr"}
    for kernel, constants in [
        (clashes, {"by_distance": False}),
        (clashes, {"by_distance": True}),
        (sweep, {"span": 128}),
        (sweep, {"span": 1}),
    ]:
        signature = {name: types.get(name, "i32") for name in kernel.arg_names}
        source = triton.compiler.ASTSource(kernel, signature, constants)
        compiled = triton.compile(source, target=GPUTarget("cuda", 90, 32))
        assert compiled.asm["cubin"] and "sm_90" in compiled.asm["ptx"]


@pytest.mark.gpu
@pytest.mark.parametrize("count", [1, 100, 1500])
@pytest.mark.parametrize(("kind", "thresholds"), CASES)
def test_a_gpu_keeps_the_cpus_boxes(kind, thresholds, count):
    boxes, scores = (each[:, :count] for each in crowd(0, max(count, 2)))
    keep, _ = nms(boxes.cuda(), scores.cuda(), kind, thresholds)
    assert torch.equal(keep.cpu(), on_the_cpu(boxes, scores, kind, thresholds))
