import pytest
import torch

from pillars.geometry.suppression import STATIC_ROUNDS, fixed_point_nms, nms


def _kept(boxes, scores, kind, threshold):
    keep, _ = nms(torch.tensor([boxes]), torch.tensor([scores])[..., None], kind, [threshold])
    return keep.flatten().tolist()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("kind", "thresholds"), [("rotated", [0.01, 0.3]), ("circle", [1.5, 1])])
def test_the_kernel_equals_the_tensor_path(seed, kind, thresholds):
    torch.manual_seed(seed)
    boxes = torch.rand(3, 150, 7) * torch.tensor([20, 12, 1, 4, 2, 1, 6]) + 0.2
    scores = torch.randint(12, (3, 150, 2)) / 12  # with ties and empty slots
    expected, _ = fixed_point_nms(boxes, scores, kind == "circle", torch.tensor([thresholds] * 3))
    assert 30 < expected.sum() < 800
    assert torch.equal(nms(boxes, scores, kind, thresholds)[0], expected)


def test_a_suppressed_box_suppresses_nothing():
    boxes = [[x, 0, 0, 4, 2, 1, 0.0] for x in (0, 3, 6)]
    assert _kept(boxes, [0.9, 0.8, 0.7], "rotated", 0.1) == [True, False, True]


def test_aligned_compares_the_enclosing_rectangles():
    side_by_side = [[0, 0, 0, 6, 1, 1, 0.785], [1, -1, 0, 6, 1, 1, 0.785]]
    assert _kept(side_by_side, [0.9, 0.8], "rotated", 0.3) == [True, True]
    assert _kept(side_by_side, [0.9, 0.8], "aligned", 0.3) == [True, False]


def test_a_static_graph_says_when_a_chain_is_too_long_for_it():
    count = STATIC_ROUNDS + 4
    boxes = torch.tensor([[3.0 * x, 0, 0, 4, 2, 1, 0] for x in range(count)]).expand(2, -1, -1)
    scores = torch.linspace(0.9, 0.1, count).repeat(2, 1)[..., None]
    scores[1, count // 2] = 0  # which breaks the chain in two
    static = torch.compile(fixed_point_nms, backend="eager", fullgraph=True)
    keep, settled = static(boxes, scores, False, torch.full((2, 1), 0.1))
    assert settled.tolist() == [False, True]
    assert torch.equal(keep[1], nms(boxes, scores, "rotated", [0.1])[0][1])


def test_a_compiled_kitti_frame_needs_under_32_mib():
    sizes = []

    def measure(graph, _inputs):
        values = [node.meta.get("example_value") for node in graph.graph.nodes]
        sizes.extend(v.numel() * v.element_size() for v in values if torch.is_tensor(v))
        return graph

    boxes, scores = torch.rand(1, 4096, 7) * 9, torch.rand(1, 4096, 3)
    keep, _ = torch.compile(nms, backend=measure, fullgraph=True)(
        boxes, scores, "rotated", [0.1] * 3
    )
    assert torch.equal(keep, nms(boxes, scores, "rotated", [0.1] * 3)[0])
    table = 3 * 4096 * 4096 // 8  # the Triton kernel's, a bit for each pair
    assert sum(sizes) + table < 32 * 2**20
