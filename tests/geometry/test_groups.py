import pytest
import torch

from pillars.geometry.groups import scatter_max
from tests.helpers import interpreted


def tied_rows(count=700, width=24):
    torch.manual_seed(0)
    return torch.randint(-4, 3, (count, width)) / 2, torch.randint(90, (count,))


def with_gradient(pool, values, groups, floor):
    maxima = pool(values := values.clone().requires_grad_(), groups, 100, floor)
    weights = torch.arange(maxima.numel(), device=values.device).view_as(maxima) % 7
    return maxima, *torch.autograd.grad((maxima * weights).sum(), values)


@pytest.mark.parametrize("floor", [0.0, -9.0])
def test_the_operators_gradient_is_torchs(floor):
    rows = tied_rows()
    torch.testing.assert_close(
        with_gradient(torch.ops.pillars.scatter_max, *rows, floor),
        with_gradient(scatter_max, *rows, floor),
    )


def in_the_interpreter():
    from pillars.geometry import groups_triton

    for floor in (0.0, -9.0):
        arguments = *tied_rows(), 100, floor
        assert torch.equal(groups_triton.scatter_max(*arguments), scatter_max(*arguments))


@pytest.mark.slow
def test_the_kernel_equals_the_tensor_path():
    interpreted("tests.geometry.test_groups")


@pytest.mark.gpu
@pytest.mark.parametrize("count", [0, 700])
@pytest.mark.parametrize("floor", [0.0, -9.0])
def test_a_gpu_finds_the_cpus_maxima_and_gradients(floor, count):
    values, groups = tied_rows(count)
    torch.testing.assert_close(
        with_gradient(scatter_max, values.cuda(), groups.cuda(), floor),
        with_gradient(scatter_max, values, groups, floor),
        check_device=False,
    )
