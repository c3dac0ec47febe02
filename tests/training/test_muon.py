from copy import deepcopy

import pytest
import torch
from torch import nn

from pillars.training.muon import Muon, orthogonalised


@pytest.mark.parametrize("shape", [(16, 72), (72, 16)])
def test_the_singular_vectors_stay_and_the_values_come_near_one(shape):
    torch.manual_seed(0)
    matrix = torch.randn(shape) * torch.logspace(0, -1, shape[1])
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    core = left.T @ orthogonalised(matrix) @ right.T
    assert core.diag().min() > 0.65 and core.diag().max() < 1.25
    assert (core - core.diag().diag()).abs().max() < 1e-3
    assert not orthogonalised(0 * matrix).any()


def test_kernels_step_as_in_torchs_muon_and_the_rest_as_in_adamw():
    torch.manual_seed(0)
    conv = nn.Conv2d(4, 8, 3).to(memory_format=torch.channels_last)
    matrix, bias = (nn.Parameter(p.detach().clone()) for p in (conv.weight.flatten(1), conv.bias))
    start, settings = matrix.detach().clone(), {"lr": 0.01, "weight_decay": 0.1}
    ours = Muon(conv.parameters(), betas=(0.9, 0.99), **settings)
    theirs = [
        torch.optim.Muon([matrix], momentum=0.9, adjust_lr_fn="match_rms_adamw", **settings),
        torch.optim.AdamW([bias], betas=(0.9, 0.99), **settings),
    ]
    for _ in range(5):
        conv.weight.grad, conv.bias.grad = torch.randn_like(conv.weight), torch.randn(8)
        matrix.grad, bias.grad = conv.weight.grad.flatten(1).clone(), conv.bias.grad.clone()
        for optimiser in (ours, *theirs):
            optimiser.step()
        ours.load_state_dict(deepcopy(ours.state_dict()))
    error = (conv.weight.flatten(1) - matrix).norm() / (matrix - start).norm()
    assert error < 0.05  # torch's works in bf16
    torch.testing.assert_close(conv.bias, bias)
