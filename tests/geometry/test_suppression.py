import pytest
import torch

from pillars.geometry.suppression import fixed_point_survivors, survivors


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("kind", "threshold"), [("rotated", 0.01), ("rotated", 0.3), ("circle", 1.5)]
)
def test_the_kernel_equals_the_tensor_path(seed, kind, threshold):
    torch.manual_seed(seed)
    boxes = torch.rand(150, 7) * torch.tensor([20, 12, 1, 4, 2, 1, 6]) + 0.2
    scores = torch.randint(12, (150,)) / 12  # with ties and empty slots
    expected = fixed_point_survivors(
        boxes.clone().requires_grad_(), scores, kind == "circle", threshold
    )
    assert 5 < expected.sum() < 140
    assert torch.equal(survivors(boxes, scores, kind, threshold), expected)


def test_a_suppressed_box_suppresses_nothing():
    boxes = torch.tensor([[x, 0, 0, 4, 2, 1, 0.0] for x in (0, 3, 6)])
    assert survivors(boxes, torch.tensor([0.9, 0.8, 0.7]), "rotated", 0.1).tolist() == [
        True,
        False,
        True,
    ]


def test_aligned_compares_the_enclosing_rectangles():
    side_by_side = torch.tensor([[0, 0, 0, 6, 1, 1, 0.785], [1, -1, 0, 6, 1, 1, 0.785]])
    scores = torch.tensor([0.9, 0.8])
    assert survivors(side_by_side, scores, "rotated", 0.3).all()
    assert survivors(side_by_side, scores, "aligned", 0.3).tolist() == [True, False]
